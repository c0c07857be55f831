//! The portable path: where threads cannot have descriptors of their own, a child process reads the host's database.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::host::Site;
use super::reader::{Answer, Reader, Request};
use crate::api::error::{Context, ErrorCode, Result, catch_panic};

/// The child's first words. Requests mean nothing to another version.
const GREETING: &str = concat!("ws-ckpt history helper ", env!("CARGO_PKG_VERSION"), "\n");
const CODES: [ErrorCode; 7] = {
    use ErrorCode::{Busy, Corrupt, Internal, Invalid, Io, NotFound, Refused};
    [Internal, NotFound, Invalid, Refused, Busy, Corrupt, Io]
};

type Reply = Result<Answer, (usize, String)>;

pub(super) struct Helper {
    pub command: Vec<OsString>,
    child: Child,
}

impl Helper {
    /// `command` runs `ws-ckpt`.
    pub fn start(command: &[OsString]) -> Result<Self> {
        let doing = || format!("run {command:?}, which reads OpenClaw's database on this system");
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput).context(doing)?;
        let mut child = Command::new(program);
        child
            .args(arguments)
            .args(["history", "--serve"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut helper = Self { command: command.to_vec(), child: child.spawn().context(doing)? };
        let mut greeting = [0; GREETING.len()];
        let greeted = helper.child.stdout.as_mut().is_some_and(|pipe| pipe.read_exact(&mut greeting).is_ok());
        if !greeted || greeting != GREETING.as_bytes() {
            return Err(
                ErrorCode::Io.error(format!("cannot {}: it is not this version of ws-ckpt; reinstall it", doing()))
            );
        }
        Ok(helper)
    }

    /// Fails if the child has died. What the child itself reports is the inner result.
    pub fn ask(&mut self, site: &Site, request: &Request) -> io::Result<Result<Answer>> {
        let (input, output) =
            self.child.stdin.as_mut().zip(self.child.stdout.as_mut()).ok_or(io::ErrorKind::BrokenPipe)?;
        send(input, &(site, request))?;
        let reply: Reply = receive(output)?;
        Ok(reply.map_err(|(code, message)| CODES[code % CODES.len()].error(message)))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // It only reads, and writes a cache that is safe against being killed.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The child's side. It ends when its parent hangs up.
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(crate) fn serve(mut input: impl Read, mut output: impl Write) -> Result<()> {
    let mut reader = Reader::default();
    output.write_all(GREETING.as_bytes()).and_then(|()| output.flush()).context(|| "greet the parent")?;
    while let Ok((site, request)) = receive::<(Site, Request)>(&mut input) {
        let answer = catch_panic(|| reader.answer(&site, request, true));
        let reply: Reply =
            answer.map_err(|error| (CODES.iter().position(|&code| code == error.code()).unwrap_or(0), error.message()));
        send(&mut output, &reply).context(|| "answer the parent")?;
    }
    Ok(())
}

fn send(pipe: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
    pipe.write_all(&(bytes.len() as u64).to_le_bytes())?;
    pipe.write_all(&bytes)?;
    pipe.flush()
}

fn receive<T: DeserializeOwned>(pipe: &mut impl Read) -> io::Result<T> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    pipe.read_exact(&mut length)?;
    pipe.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
