//! Asks the person at the terminal. What was typed before a question never answers it.

use super::output::safe;
use anyhow::{Context, Result};
use futures_util::FutureExt;
use nix::errno::Errno;
use nix::sys::termios::{FlushArg, tcflush};
use std::io::{self, IsTerminal, Stdin, Write};
use tokio::io::{Interest, unix::AsyncFd};

/// The longest line that a terminal takes.
const MAX_LINE: usize = 4096;

/// It reads without a buffer, so that all which was typed ahead is still the terminal's to discard.
pub struct Keyboard(AsyncFd<Stdin>);

impl Keyboard {
    /// `None` unless both input and output are a terminal.
    #[expect(unsafe_code, reason = "tokio has no safe way to wait for a terminal")]
    pub fn open() -> Result<Option<Self>> {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return Ok(None);
        }
        // SAFETY: `Stdin` always names descriptor 0, which this program never closes or replaces.
        let input = unsafe { AsyncFd::register_with_interest(io::stdin(), Interest::READABLE) };
        Ok(Some(Self(input.map_err(io::Error::from).context("cannot read from the terminal")?)))
    }

    /// `None` at the end of input.
    pub async fn ask(&self, question: &str) -> Result<Option<String>> {
        self.discard_typed()?;
        write!(io::stdout(), "{}", safe(question)).and_then(|()| io::stdout().flush())?;
        self.line().await
    }

    pub async fn ignore_until_end(&self) -> Result<()> {
        while self.line().await?.is_some() {
            self.discard_typed()?;
        }
        Ok(())
    }

    fn discard_typed(&self) -> Result<()> {
        tcflush(self.0.get_ref(), FlushArg::TCIFLUSH).context("cannot discard what was typed ahead")?;
        if let Some(ready) = self.0.readable().now_or_never() {
            ready?.clear_ready();
        }
        Ok(())
    }

    /// The descriptor is shared with the shell, so it stays blocking, and is read once each time that it gets input.
    async fn line(&self) -> Result<Option<String>> {
        self.0.readable().await?.clear_ready();
        let mut line = [0; MAX_LINE];
        match nix::unistd::read(self.0.get_ref(), &mut line) {
            Ok(0) | Err(Errno::EIO) => Ok(None),
            read => Ok(Some(String::from_utf8_lossy(&line[..read?]).into_owned())),
        }
    }
}
