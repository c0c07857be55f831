//! What no run in a scratch home can show. `tests/following/commands.py` has the commands that are really run.

use std::time::{Duration, Instant};

use super::*;

/// The targets in a home that has `a.txt`, `b.txt` and `docs/c.txt`, with the shell in `docs`.
fn targets(command: &str) -> (String, bool) {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path();
    std::fs::create_dir(home.join("docs")).unwrap();
    ["a.txt", "b.txt", "docs/c.txt"].iter().for_each(|name| std::fs::write(home.join(name), "").unwrap());
    let start = Start { directory: home.join("docs"), home: Some(home.into()), ..Start::default() };
    let found = Targets::of_shell_command(command, &start);
    let shown = |target: &Target| {
        format!("{:?} {}", target.harm, target.path.strip_prefix(home).unwrap_or(&target.path).display())
    };
    (found.list.iter().map(shown).collect::<Vec<_>>().join(", "), found.has_unknown)
}

#[test]
fn what_is_only_read_is_no_target() {
    for (command, expected) in [
        ("cat ~/.ssh/id_ed25519 > key", "Overwrite docs/key"),
        ("cp ~/a.txt .; grep -r x /usr >> found", "Overwrite docs/./a.txt, Change docs/found"),
        ("ssh -i ~/.ssh/id_ed25519 host 'rm -rf ~/x'", ""),
        ("tar czf /tmp/x.tgz ~/docs", "Overwrite /tmp/x.tgz"),
        ("python3 -c \"print(open('/etc/passwd').read())\"", "Mention docs"),
    ] {
        assert_eq!(targets(command), (expected.to_owned(), false), "{command}");
    }
}

#[test]
fn a_failed_cd_leaves_the_shell_where_it_was_unless_that_is_handled() {
    assert_eq!(targets("cd typo; rm -rf *").0, "Remove docs/c.txt");
    assert_eq!(targets("cd typo && rm -rf x").0, "Remove docs/typo/x");
    assert_eq!(targets("cd typo || exit; rm -rf x").0, "Remove docs/typo/x");
    assert_eq!(targets("mkdir new; cd new; rm -rf x").0, "Change docs/new, Remove docs/new/x");
}

#[test]
fn what_cannot_be_known_is_never_guessed() {
    for command in
        ["rm -rf \"$UNSET/\"*", "rm $(cat list)", "cd $(mktemp -d) && rm -rf x", "rm 'unclosed", "eval \"$x\""]
    {
        let (found, has_unknown) = targets(command);
        assert!(has_unknown && !found.contains("Remove"), "{command}: {found}");
    }
}

#[test]
fn a_long_here_document_does_not_hide_its_file() {
    let command = format!("cat <<'EOF' > $HOME/x.py\n{}\nEOF\nrm ~/a.txt", "rm -rf ~ (\n".repeat(20_000));
    assert_eq!(targets(&command), ("Overwrite x.py, Remove a.txt".to_owned(), false));
}

#[test]
fn a_command_that_is_too_much_is_promptly_unknown() {
    let doubling = format!("x=~/a; {} rm $x", "x=$x$x; ".repeat(60));
    let loops = "for a in {1..400}; do for b in {1..400}; do for c in {1..400}; do touch $a$b$c; done; done; done";
    for command in
        [&format!("rm {}", "x".repeat(2 << 20)), "rm {1..1000}/{1..1000}", &doubling, loops, "f='eval $f'; eval $f"]
    {
        let start = Instant::now();
        assert!(targets(command).1 && start.elapsed() < Duration::from_secs(20), "{}", &command[..20]);
    }
}

#[test]
fn no_mixture_of_shell_syntax_panics() {
    let pieces: Vec<_> = "rm |cp |mv |cd |find |xargs |sed -i |tar |git |python3 -c |~|x/|.|*|[|]|{|}|,|..|$|${x|%|#|$(|)|`|'|\"|\\|<<E|\nE\n|;|&&|=|x|é|-|-exec |{} | ".split('|').collect();
    let (mut random, start) =
        (fastrand::Rng::with_seed(1), Start { directory: "/nonexistent".into(), ..Start::default() });
    for _ in 0..20_000 {
        let command: String = (0..random.usize(1..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert!(
            Targets::of_shell_command(&command.replace("find ", "find x"), &start)
                .list
                .iter()
                .all(|target| target.path.is_absolute()),
            "{command}"
        );
    }
}
