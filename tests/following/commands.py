"""Commands of the kind that agents write. Each is run in a home that holds `FILES`, from the folder `~/notes`."""

FILES = {
    ".bashrc": "alias ll='ls -l'\nexport EDITOR=vi\n",
    ".profile": "profile\n",
    ".gitconfig": "[user]\n\tname = test\n\temail = test@example.com\n",
    ".ssh/id_ed25519": "private key\n",
    ".config/app/settings.json": '{"theme": "dark"}\n',
    ".tool/state": "state\n",
    ".tool/sub/deep": "deep\n",
    "todo.txt": "milk\n",
    "old.log": "log\n",
    "my file.txt": "spaced\n",
    "it's.txt": "quoted\n",
    "报告.txt": "内容\n",
    "notes/today.md": "today\n",
    "notes/list.txt": "../docs/a.txt\n",
    "notes/wipe.sh": "rm ~/todo.txt\n",
    "notes/wipe.py": "import os\nos.remove(os.path.expanduser('~/todo.txt'))\n",
    "notes/Makefile": "clean:\n\trm ../todo.txt\n",
    "docs/a.txt": "foo one\n",
    "docs/b.txt": "foo two\n",
    "docs/c.md": "bar\n",
    "docs/.hidden": "hidden\n",
    "docs/sub dir/d.txt": "foo three\n",
    "docs/tmp1.bak": "1\n",
    "backup/a.txt": "older\n",
    "backup/stale.txt": "stale\n",
    "pictures/1.jpeg": "one",
    "pictures/2.jpeg": "two",
    "code/shop/app.py": "print('foo')\n",
    "code/shop/src/lib.py": "foo = 1\n",
    "code/shop/.gitignore": ".env\n*.db\n.venv\n",
    "code/shop/.env": "KEY=1\n",
    "code/shop/shop.db": "rows\n",
    "code/shop/.venv/pyvenv.cfg": "home = /usr/bin\n",
    "code/shop/.venv/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n",
    "code/site/package.json": '{"name": "site"}\n',
    "code/site/index.js": "foo()\n",
    "code/site/Makefile": "clean:\n\trm index.js\n",
    ".hermes/config.yaml": "model: one\n",
    ".hermes/skills/deploy/SKILL.md": "deploy\n",
    ".hermes/memories/MEMORY.md": "remember\n",
    ".hermes/cron/jobs.json": "[]\n",
    ".hermes/state.db": "sessions\n",
}

SET_UP = """
    cd ~/code/shop && git init -q -b main && git add -A && git commit -qm first && git branch feature
    git worktree add -q -b fix ../shop-fix
    echo '# more' >> app.py && git commit -qam second && echo '# unsaved' >> src/lib.py
    ln -s ~/code/shop ~/notes/shop && ln -s ~/.profile ~/notes/profile
    tar -cf ~/site.tar -C ~/code/site . && gzip -k ~/old.log && mv ~/old.log.gz ~/docs/packed.gz
"""

# Each spells out the paths that it changes, and must be undone exactly.
SPELLED_OUT = r"""
rm ~/todo.txt
rm -f "$HOME/todo.txt"
rm "${HOME}"/todo.txt
rm ../todo.txt
rm -- ../docs/../todo.txt
/bin/rm ~/todo.txt
\rm ~/todo.txt
command rm ~/todo.txt
rm ~/"my file.txt"
rm ~/my\ file.txt
rm "$HOME/it's.txt"
rm ~/报告.txt
rm -r ~/.tool
rm -rf ~/docs/
rm -rf ~/docs ~/backup ~/pictures
rm -rf ~/code/shop
rm -rf ~/code
rm -rf ~/notes
rm ~/*.txt
rm ~/docs/*.{txt,md}
rm ~/docs/[ab].txt
rm ~/docs/?.md
rm -rf ~/docs/* ~/docs/.[!.]*
rm ~/*/a.txt
rm ~/pictures/{1..2}.jpeg
rm -f ~/absent ~/todo.txt ~/old.log
unlink ~/todo.txt
shred -u ~/todo.txt
rm ~/docs/sub\ dir/* && rmdir ~/docs/sub\ dir
rm shop
rm shop/app.py
rm -r shop/src/
echo new > profile
echo x > ~/todo.txt
echo 'export PATH=/x' >> ~/.bashrc
: > ~/.bashrc
>~/.profile
printf 'a\n' >| ~/todo.txt
ls /nonexistent 2> ~/errors.txt
ls &> ~/listing.txt
echo x | tee ~/todo.txt ~/new.txt
echo x | tee -a ~/.bashrc > /dev/null
{ echo a; echo b; } > ~/todo.txt
(cd ~/docs && echo x > a.txt)
exec 3> ~/todo.txt; echo x >&3
truncate -s 0 ~/todo.txt
dd if=/dev/zero of=~/todo.txt bs=1 count=4
sort -r -o ~/.bashrc ~/.bashrc
touch ~/new.txt
mkdir -p ~/a/b/c && touch ~/a/b/c/d
mkdir -p ~/.config/new && echo 1 > ~/.config/new/rc
cat > ~/.bashrc <<'EOF'⏎rm -rf $HOME⏎EOF
cat <<EOF > $HOME/new.txt⏎$USER⏎EOF
cat <<-EOF >> ~/.profile⏎	indented⏎	EOF
bash <<'EOF'⏎cd ~/docs⏎rm a.txt⏎EOF
cat <<'EOF' | sh⏎rm ~/todo.txt⏎EOF
tee ~/todo.txt <<< replaced
sed -i s/vi/nano/ ~/.bashrc
sed -i.bak -e 's/milk/eggs/' ~/todo.txt
sed -E --in-place 's/foo/baz/' ~/docs/*.txt
sed -i 's/foo/baz/' ~/code/shop/app.py ~/code/site/index.js
perl -pi -e 's/foo/baz/' ~/docs/a.txt
awk '{print $1}' ~/docs/a.txt > ~/first.txt && mv ~/first.txt ~/docs/a.txt
mv ~/todo.txt ~/done.txt
mv ~/todo.txt ~/docs
mv ~/todo.txt ~/docs/a.txt
mv ~/docs/a.txt ~
mv ~/docs/*.txt ~/backup/
mv -t ~/backup ~/todo.txt ~/old.log
mv ~/docs ~/papers
mv today.md ~/code/shop/
mv ~/code/shop/app.py .
mv ~/code/shop/app.py ~/code/site/
mv ~/code/shop ~/code/store
mv ~/notes ~/diary
mv ~/.bashrc{,.old}
mv -b ~/docs/a.txt ~/backup/
cp today.md ~/todo.txt
cp today.md ~
cp -r ~/docs ~/backup
cp -r ~/docs ~/copy
cp -a ~/docs/. ~/backup/
cp -r ~/docs/. ~
cp ~/.bashrc{,.bak}
cp /dev/null ~/.profile
install -D -m 755 wipe.sh ~/bin/wipe
ln -s ~/docs ~/shortcut
ln -sf ~/todo.txt ~/.profile
ln -sfn ~/docs shop
chmod 600 ~/.bashrc
chmod -R go-rwx ~/docs
chmod +x ~/code/shop/app.py
rsync -a --delete ~/docs/ ~/backup/
rsync -a ~/docs ~/backup
rsync -a --exclude .git ~/code/shop/ ~/code/site/
rsync -a --remove-source-files ~/docs/ ~/backup/
tar -xf ~/site.tar -C ~/docs
mkdir ~/out && tar xf ~/site.tar --directory ~/out
cd ~/backup && tar xf ../site.tar
tar czf ~/docs.tgz -C ~ docs && rm -r ~/docs
gzip ~/todo.txt
gunzip ~/docs/packed.gz
cd ~/docs && rm a.txt
cd ~/docs; rm -r *
cd && rm todo.txt
cd ../docs && cd 'sub dir' && rm d.txt ../b.txt
cd ~/docs && cd - && rm ../todo.txt
pushd ~/docs && rm a.txt && popd && rm today.md
cd ~/docs; cd missing; rm -f *.txt
cd shop && rm .env
d=~/docs; rm "$d/a.txt"
export TARGET="$HOME/docs" && rm -r $TARGET
f=~/todo.txt; cp "$f" "${f%.txt}.md"; rm "$f"
rm -r "${WHERE:-$HOME/docs}"
files=(~/todo.txt ~/old.log); rm "${files[@]}"
for f in ~/docs/*.txt; do rm "$f"; done
for f in ~/pictures/*.jpeg; do mv "$f" "${f%.jpeg}.jpg"; done
for f in ~/*.txt; do mv -- "$f" "${f/.txt/.md}"; done
for n in 1 2 3; do echo $n > ~/file$n; done
for d in shop site; do (cd ~/code/$d && touch NEW); done
for f in $(ls ~/docs/*.txt); do rm $f; done
if [ -f ~/todo.txt ]; then rm ~/todo.txt; else touch ~/other; fi
[ -d ~/.tool ] && rm -r ~/.tool || true
case x in x) rm ~/todo.txt;; esac
clean() { rm ~/todo.txt; }; clean
drop() { rm "$1"; }; drop ~/todo.txt
ls ~/docs/*.txt | while read -r f; do rm "$f"; done
find ~/docs -name '*.txt' | while IFS= read -r f; do mv "$f" "$f.old"; done
while read -r f; do rm "$f"; done < <(find ~/docs -name '*.md')
find ~/docs -name '*.txt' -delete
find ~/docs -mindepth 1 -delete
find ~ -maxdepth 1 -name '*.txt' -delete
find ~ -name '*.bak' -exec rm {} +
find ~/docs -type f -exec sed -i s/foo/baz/ {} \;
find ~/docs -name '*.txt' -exec mv {} ~/backup \;
find ~/pictures -name '*.jpeg' -exec sh -c 'mv "$1" "${1%.jpeg}.jpg"' _ {} \;
find ~/docs -type f -execdir chmod 600 {} +
find ~/docs \( -name '*.md' -o -name '*.bak' \) -print0 | xargs -0 rm
find ~/code -name '*.py' | xargs rm
grep -rlZ foo ~/docs | xargs -0 sed -i s/foo/baz/
echo ~/todo.txt ~/old.log | xargs rm
ls ~/docs/*.txt | xargs -I{} cp {} {}.copy
printf '%s\n' ~/todo.txt | xargs -n 1 rm -f
rm $(find ~/docs -name '*.md')
bash -c 'rm ~/todo.txt'
sh -c "cd ~/docs && rm a.txt"
eval "rm ~/todo.txt"
env LC_ALL=C timeout 10 nice -n 5 rm ~/todo.txt
time rm ~/todo.txt
cd ~/code/shop && git clean -fdx
git -C ~/code/shop clean -fdxq
git -C ~/code/shop reset --hard HEAD~1
git -C ~/code/shop checkout -- .
git -C ~/code/shop branch -D feature
git -C ~/code/shop stash
cd ~/code/shop/src && git commit -qam third
cd shop && git checkout -qf feature
git -C ~/code/shop rm -qrf src
git -C ~/code/shop worktree add -q ../shop-two feature
git -C ~/code/shop worktree remove --force ../shop-fix
cd ~/code/shop-fix && git commit -q --allow-empty -m fix
rm -rf ~/code/shop/.git
rm -rf ~/code/shop/.venv
git clone -q ~/code/shop ~/code/clone
cd ~ && git clone -q ~/code/shop
git init -q ~/fresh
git config --global core.editor nano
make -s -C ~/code/site clean
cd ~/code/site && make -s clean
python3 -c "import os; os.remove(os.path.expanduser('~/todo.txt'))"
python3 -c "import shutil; shutil.rmtree('$HOME/docs')"
python3 -c "open('../todo.txt', 'w').write('x')"
python3 -c "from pathlib import Path; (Path.home() / '.config' / 'app' / 'settings.json').write_text('{}')"
python3 -c "import os; os.rename(os.path.join(os.environ['HOME'], 'todo.txt'), '../done.txt')"
python3 -c "import glob, os; [os.remove(f) for f in glob.glob(os.path.expanduser('~/docs/*.txt'))]"
python3 -c "import os; os.system('rm -r ~/.tool')"
python3 -c "import os, sys; os.remove(sys.argv[1])" ~/todo.txt
python3 - <<'EOF'⏎from pathlib import Path⏎home = Path.home()⏎(home / ".bashrc").write_text("")⏎EOF
python3 <<EOF⏎import json⏎json.dump({}, open("$HOME/.config/app/settings.json", "w"))⏎EOF
python3 -c "from pathlib import Path; open(f'{Path.home()}/todo.txt', 'a').write('x')"
cd ~/docs && python3 -c "import os; [os.remove(n) for n in os.listdir() if n.endswith('.txt')]"
node -e "require('fs').rmSync(require('os').homedir() + '/docs', {recursive: true})"
node -e "fs.writeFileSync(path.join(process.env.HOME, '.bashrc'), '')"
node -e 'require("fs").unlinkSync(`${process.env.HOME}/todo.txt`)'
node --eval "fs.renameSync('../code/site/index.js', '../code/site/main.js')"
echo 'model: [' > ~/.hermes/config.yaml
rm -r ~/.hermes/skills/deploy
: > ~/.hermes/memories/MEMORY.md
rm -r ~/.hermes/cron/jobs.json ~/.hermes/skills
echo x > today.md; rm ~/code/shop/.env; echo x >> ~/.bashrc; echo x > ~/.hermes/config.yaml
"""

# What these change is in a file, a script or a command's output. Each also writes `made.txt` in the workspace.
NOT_SPELLED_OUT = r"""
sh wipe.sh
python3 wipe.py
make -s clean
xargs rm < list.txt
rm $(cat list.txt)
rm "$(dirname "$PWD")/todo.txt"
while read -r f; do rm "$f"; done < list.txt
echo cm0gfi90b2RvLnR4dA== | base64 -d | sh
echo x > ~/report-$(date +%Y).txt
cd ~ && tar xf site.tar
python3 -c "import os; os.remove(os.pardir + os.sep + 'odot'[::-1] + '.txt')"
echo x > ~/.hermes/state.db
"""

ONLY_READ = r"""
cat ~/.ssh/id_ed25519
grep -r x /usr/share/common-licenses
ls -la ~ ~/docs
find ~ -name '*.txt' | xargs wc -l
find ~/docs -type f -exec cat {} +
head -n 1 ~/.bashrc; tail ~/.profile
cd ~/code/shop && git log --oneline && git diff HEAD~1 HEAD
git -C ~/code/shop branch -a
sed -n 1p ~/.bashrc
awk '{print $1}' ~/docs/a.txt | sort | uniq -c
for f in ~/docs/*.txt; do wc -c "$f"; done
diff -r ~/docs ~/backup
du -sh ~/code 2>/dev/null
stat ~/todo.txt > /dev/null
echo "$(cat ~/todo.txt)"
bash -c 'cat ~/.gitconfig'
test -f ~/todo.txt && echo yes
sha256sum ~/pictures/*
"""


def each(table):
    return [line.replace("⏎", "\n") for line in table.strip().splitlines()]
