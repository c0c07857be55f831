//! What is known about programs and variables, as plain data. A program that is not here may write.
//!
//! A list of allowed options is written as `options::parse` describes.

use super::options::Names;

/// The first row that has a name gives its rule.
pub(super) type Table = &'static [(Names, Rule)];

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// It only reads, whatever its arguments.
    Reads,
    /// It only reads, unless it has one of these options.
    ReadsUnless(Names),
    /// It only reads if it has no other options than these, and such operands.
    ReadsWith(Names, Operands),
    /// After these options, a word picks a rule from the table. The word `.` stands for no word at all.
    Subcommands(Names, Table),
    /// It runs the command that follows these options and this many operands.
    Wraps {
        options: Names,
        operands: usize,
    },
    /// It sets the shell variables that its operands name, and takes these options.
    SetsVariables(Names),
    SavesOrRestores,
    // Each of these has a grammar of its own.
    Awk,
    Command,
    Env,
    Export,
    Find,
    Printf,
    Sed,
    Shell,
    Test,
    Xargs,
}

#[derive(Clone, Copy)]
pub(super) enum Operands {
    AtMost(usize),
    Among(Names),
    /// Each starts with this text.
    StartingWith(&'static str),
    /// There are none, unless one of these options turns them into patterns to list.
    PatternsFor(Names),
    /// There is at most one, a key such as `user.name`. With a second one, the key would be set.
    ConfigKey,
}

use Operands::*;
use Rule::*;

/// A program that is named by a path is known only in these folders.
pub(super) const SYSTEM_FOLDERS: Names = "/bin /usr/bin";

pub(super) const PROGRAMS: Table = &[
    ("ls cat head tail wc grep egrep fgrep cut tr nl tac rev paste join comm column fold fmt expand unexpand", Reads),
    ("cd pushd popd dirs pwd echo true false : exit break continue sleep seq expr type which whereis", Reads),
    ("stat du df basename dirname realpath readlink diff cmp jq od hexdump strings zcat numfmt", Reads),
    ("cksum md5sum sha1sum sha224sum sha256sum sha384sum sha512sum shasum b2sum", Reads),
    ("ps pgrep pidof free uptime uname arch nproc whoami id groups who tty printenv locale getconf lscpu", Reads),
    ("git", Subcommands("-C= -P --no-pager --no-optional-locks --literal-pathspecs --version", GIT)),
    ("ws-ckpt", Subcommands("-w= --workspace= --format= -h --help -V --version", WS_CKPT)),
    ("rg", ReadsUnless("--pre --hostname-bin")),
    ("fd fdfind", ReadsUnless("-x -X --exec --exec-batch")),
    ("sort", ReadsUnless("-o --output --compress-program -T --temporary-directory")),
    ("tree", ReadsUnless("-o -R")),
    ("file", ReadsUnless("-C --compile -p --preserve-date")),
    ("base64", ReadsUnless("-o --output")),
    ("uniq", ReadsWith("-c -d -D -u -i -z -f= -s= -w= --count --repeated --unique --ignore-case", AtMost(1))),
    // `xxd` has no clusters: it ignores whatever follows the letter of a flag.
    ("xxd", ReadsWith("-p? -b? -i? -u? -r? -l= -s= -c= -g=", AtMost(1))),
    ("tee", ReadsWith("-a", Among("/dev/null"))),
    ("date", ReadsWith("-u -R -I? -d= -r= --utc --date= --iso-8601 --rfc-3339=", StartingWith("+"))),
    ("hostname", ReadsWith("-s -f -d -i -I", AtMost(0))),
    ("set", ReadsWith("-e -u -x -o", Among("pipefail errexit nounset xtrace +e +u +x"))),
    ("wait jobs", ReadsWith("-l", StartingWith(""))),
    ("read", SetsVariables("-r -s -d= -n= -t= -u=")),
    ("time", Wraps { options: "-p -v -f=", operands: 0 }),
    ("timeout", Wraps { options: "-k= -s= -v --kill-after= --signal= --foreground --preserve-status", operands: 1 }),
    ("nice", Wraps { options: "-n= --adjustment=", operands: 0 }),
    ("stdbuf", Wraps { options: "-i= -o= -e=", operands: 0 }),
    ("setsid", Wraps { options: "-f -w", operands: 0 }),
    ("awk gawk mawk nawk", Awk),
    ("command", Command),
    ("env", Env),
    ("export", Export),
    ("find", Find),
    ("printf", Printf),
    ("sed", Sed),
    ("bash sh dash", Shell),
    ("test [", Test),
    ("xargs", Xargs),
    ("docker podman", Subcommands("--version", &[("ps images inspect logs version .", Reads)])),
];

const GIT: Table = &[
    (". status rev-parse ls-files ls-tree cat-file describe merge-base name-rev show-ref for-each-ref", Reads),
    ("check-ignore check-attr count-objects cherry version", Reads),
    ("log diff show blame annotate shortlog rev-list diff-tree diff-index diff-files whatchanged", GIT_LOG),
    ("grep", ReadsUnless("-O --open-files-in-pager")),
    (
        "branch",
        ReadsWith(
            "-a -r -v -l -i --all --remotes --verbose --list --show-current --contains --no-contains --merged \
             --no-merged --points-at= --sort= --format= --color --no-color",
            PatternsFor("--list --contains --no-contains --merged --no-merged"),
        ),
    ),
    (
        "tag",
        ReadsWith(
            "-l -n? -i --list --contains --no-contains --merged --no-merged --points-at= --sort= --format=",
            PatternsFor("-l --list --contains --no-contains --merged --no-merged"),
        ),
    ),
    (
        "config",
        ReadsWith(
            "-l -z -f= --list --get --get-all --get-regexp --global --local --system --file= --show-origin \
             --show-scope --name-only --bool --int",
            ConfigKey,
        ),
    ),
    ("stash", Subcommands("", &[("list show", GIT_LOG)])),
    ("reflog", Subcommands("-n= --oneline --all --date= -0 -1 -2 -3 -4 -5 -6 -7 -8 -9", &[(". show HEAD", GIT_LOG)])),
    ("remote", Subcommands("-v --verbose", &[(". get-url", Reads)])),
    ("worktree", Subcommands("", &[("list", Reads)])),
    ("submodule", Subcommands("", &[(". status", Reads)])),
    ("symbolic-ref", ReadsWith("-q --short", AtMost(1))),
];

const GIT_LOG: Rule = ReadsUnless("--output --ext-diff");

const WS_CKPT: Table = &[
    (". list diff status log ls show turns history verify help completions", Reads),
    ("checkpoint rollback undo redo pin init", SavesOrRestores),
];

/// These programs only print when one of these options is their one argument. `go`, `yarn` and `pnpm` are missing
/// because they may first fetch the version that the project asks for, and note that in its files.
pub(super) const VERSION_OPTIONS: &[(Names, Names)] = &[
    ("python python3 pip pip3 cargo rustc", "--version -V"),
    ("node npm ruby perl php", "--version -v"),
    ("java javac", "--version -version"),
    ("bash zsh gcc g++ cc clang make cmake curl wget tar gzip sed awk uv ruff deno bun sqlite3 psql", "--version"),
];

pub(super) const SED_OPTIONS: Names = "-n -E -r -s -u -z -e= --quiet --silent --regexp-extended --expression=";
pub(super) const AWK_OPTIONS: Names = "-F= -v=";
pub(super) const ENV_OPTIONS: Names = "-i -0 -u= --ignore-environment --unset=";
pub(super) const SHELL_OPTIONS: Names = "-c -e -u -x -l --norc --noprofile";
pub(super) const XARGS_OPTIONS: Names = "-0 -r -t -n= -L= -P= -d= -I= --null --no-run-if-empty --max-args=";

/// `-files0-from` is here because with it a found path can start with `-`, and pass for an option.
pub(super) const FIND_WRITES: Names = "-delete -fprint -fprint0 -fprintf -fls -ok -okdir -files0-from";
pub(super) const FIND_RUNS: Names = "-exec -execdir";

/// Bash syntax that means something else to a POSIX shell, which `sh` may be.
pub(super) const BASH_ONLY_SYNTAX: Names = "[[ $' &>";

/// These may write whatever they run, as `nohup` writes `nohup.out`. What they run may still detach.
pub(super) const DOUBTFUL_WRAPPERS: Table = &[
    ("sudo doas", Wraps { options: "-E -H -n -i -u= -g=", operands: 0 }),
    ("nohup exec", Wraps { options: "", operands: 0 }),
    ("zsh ksh", Shell),
];

pub(super) const ALWAYS_DETACH: Names = "nohup setsid disown bg daemonize start-stop-daemon systemd-run";

/// A program, the words of which it needs one (if any are given), and the options of which it needs one (likewise).
pub(super) const SOMETIMES_DETACH: &[(Names, Names, Names)] = &[
    ("docker podman nerdctl docker-compose podman-compose", "run exec up", "-d --detach --wait"),
    ("docker podman nerdctl docker-compose podman-compose", "start restart", ""),
    ("screen", "", "-d"),
    ("tmux", "new new-session", "-d"),
    ("tmux", "send send-keys neww new-window splitw split-window", ""),
    ("pm2 forever systemctl service pg_ctl supervisorctl", "start restart", ""),
    ("ssh", "", "-f"),
    ("gunicorn redis-server", "", "-D --daemon --daemonize"),
];

/// The only variables with capitals in their names that a command may be handed.
pub(super) const HARMLESS_ENVIRONMENT: Names =
    "LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_NUMERIC LC_TIME TZ TERM COLUMNS LINES NO_COLOR FORCE_COLOR CI IFS";

/// Setting one of these matters even without `export`, because the shell uses it or it is often exported already.
pub(super) const SPECIAL_VARIABLES: Names = "HOME PWD OLDPWD ENV SHELL SHELLOPTS EDITOR VISUAL TMPDIR PS0 PS1 PS2 PS4 \
     RANDOM SRANDOM SECONDS OPTIND MAILCHECK EXECIGNORE GLOBIGNORE POSIXLY_CORRECT PATH CDPATH FPATH MANPATH \
     GCONV_PATH PAGER MANPAGER ZDOTDIR path";
pub(super) const SPECIAL_VARIABLE_PREFIXES: Names =
    "BASH HIST PROMPT LD_ DYLD_ GIT_ XDG_ LESS SSH_ PYTHON NODE_ PERL RUBY RUST CARGO_ RIPGREP_ DOCKER_ WS_CKPT npm_";
