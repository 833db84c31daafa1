//! Looks around from inside `run --confine`, and prints one line for each promise that does not hold.

#![expect(clippy::disallowed_methods, reason = "it dials only the daemon and a listener of doctor's own")]

use super::PATIENCE;
use crate::terminal::output;
use anyhow::{Result, ensure};
use caps::CapSet;
use nix::sys::prctl;
use std::{env, fs, net::SocketAddr, path::Path};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UnixStream},
};
use toolgate_api::Status;

#[derive(clap::Args)]
#[group(id = "probe")]
pub struct Args {
    /// Where doctor listens, on the host's loopback
    outside: SocketAddr,
    /// The daemon's status, as JSON
    status: String,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let status: Status = serde_json::from_str(&self.status)?;
        let proxy = env::var("TOOLGATE_URL")?.trim_start_matches("http://").parse()?;
        let has_content = |file: &str| fs::read(file).is_ok_and(|content| !content.is_empty());
        let mut private_files = status.config_file.iter().chain(&status.ca_key_file);
        let mut state = fs::read_dir(&status.state_dir).into_iter().flatten().flatten();
        let holds_bundle = |folder: &Path| Path::new(&status.bundle_file).starts_with(folder);
        let mut capabilities = caps::read(None, CapSet::Permitted)?;
        capabilities.extend(caps::read(None, CapSet::Bounding)?);

        let gaps = [
            (TcpStream::connect(self.outside).await.is_ok(), "a port on the host's loopback can be reached"),
            (UnixStream::connect(&status.socket).await.is_ok(), "the control socket can be reached"),
            (state.any(|entry| !holds_bundle(&entry.path())), "the daemon's state can be seen"),
            (private_files.any(|file| has_content(file)), "the daemon's config or key can be read"),
            (
                fs::read_to_string("/proc/1/cmdline")?.split('\0').nth(1) != Some("confined-init"),
                "the host's processes can be seen",
            ),
            (!capabilities.is_empty() || !prctl::get_no_new_privs()?, "the command has privileges, or can gain them"),
            (!has_content(&env::var("SSL_CERT_FILE")?), "the CA bundle cannot be read"),
            (ask_proxy(proxy).await.is_err(), "the proxy cannot be reached"),
        ];
        gaps.into_iter().filter(|(is_open, _)| *is_open).try_for_each(|(_, gap)| output::print(gap))
    }
}

/// Succeeds if the agent API answers, even with a refusal.
pub async fn ask_proxy(proxy: SocketAddr) -> Result<()> {
    let ask = async {
        let mut stream = TcpStream::connect(proxy).await?;
        let request = format!("GET /api/mcp/yabanin/tools HTTP/1.1\r\nHost: localhost:{}\r\n\r\n", proxy.port());
        stream.write_all(request.as_bytes()).await?;
        let mut start = [0; "HTTP/1.1 200".len()];
        stream.read_exact(&mut start).await?;
        ensure!(start.starts_with(b"HTTP/1.1 ") && !start.ends_with(b"502"), "what answers is not Toolgate");
        Ok(())
    };
    tokio::time::timeout(PATIENCE, ask).await?
}
