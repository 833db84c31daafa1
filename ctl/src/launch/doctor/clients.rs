//! Runs each installed client through the proxy, with the variables that `run` sets, to see whether it trusts the CA.
//!
//! The target is the proxy's own port under the name `localhost`. The daemon intercepts that and answers by itself, and
//! a client that ignores the proxy stays on loopback.

use super::{Finding, output_of};
use crate::launch::variables::Variables;
use std::io::ErrorKind;
use tokio::process::Command;

/// The agent API has no such route. Its 404 can only be read after a good handshake.
const PATH: &str = "toolgate-doctor";
const MAX_DETAIL_CHARS: usize = 300;

struct Client {
    name: &'static str,
    /// The URL is added as the last argument.
    command: &'static [&'static str],
    /// What it prints for a 404.
    reached: &'static str,
    /// What it prints if the library under test is missing.
    absent: Option<&'static str>,
    fix: &'static str,
}

const PYTHON_FIX: &str = "Look for a sitecustomize or a package that replaces Python's trusted roots or proxies.";

const CLIENTS: [Client; 8] = [
    Client {
        name: "curl",
        command: &["curl", "--silent", "--show-error", "--fail"],
        reached: "error: 404",
        absent: None,
        fix: "Remove cacert, proxy and noproxy from ~/.curlrc.",
    },
    Client {
        name: "wget",
        command: &["wget", "--tries=1", "--no-hsts", "--output-document=/dev/null"],
        reached: "404 Not Found",
        absent: None,
        fix: "Set ca_certificate in ~/.wgetrc to the bundle, or add the CA to the system's trust store.",
    },
    Client {
        name: "git",
        command: &["git", "ls-remote"],
        reached: "/' not found",
        absent: None,
        fix: "Look for http.proxy and http.sslBackend in `git config --list --show-origin`.",
    },
    Client {
        name: "python",
        command: &["python3", "-c", "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"],
        reached: "HTTP Error 404",
        absent: None,
        fix: PYTHON_FIX,
    },
    Client {
        name: "python requests",
        command: &["python3", "-c", "import sys, requests; print(requests.get(sys.argv[1]))"],
        reached: "<Response [404",
        absent: Some("ModuleNotFoundError"),
        fix: PYTHON_FIX,
    },
    Client {
        name: "python httpx",
        command: &["python3", "-c", "import sys, httpx; print(httpx.get(sys.argv[1]))"],
        reached: "<Response [404",
        absent: Some("ModuleNotFoundError"),
        fix: PYTHON_FIX,
    },
    Client {
        name: "node",
        command: &["node", "--no-warnings", "--eval", include_str!("node.cjs")],
        reached: "status 404",
        absent: None,
        fix: "Look for CA or proxy flags in NODE_OPTIONS.",
    },
    Client {
        name: "npm",
        command: &["npm", "ping", "--fetch-retries=0", "--no-update-notifier", "--logs-max=0", "--registry"],
        reached: "E404",
        absent: None,
        fix: "Look for ca, proxy, https-proxy and noproxy in `npm config list`.",
    },
];

/// What node.cjs adds where `fetch` cannot use a proxy.
const FETCH_GOES_DIRECT: &str = "fetch goes direct";

/// From a wget that is built on GnuTLS, as Debian's is. That is how it is installed, and no fault of the host.
const GNUTLS_DISTRUST: &str = "doesn't have a known issuer";

pub async fn examine(variables: &Variables, proxy_port: u16) -> Vec<Finding> {
    let url = format!("https://localhost:{proxy_port}/{PATH}");
    let findings = CLIENTS.iter().map(|client| client.examine(variables, &url));
    futures_util::future::join_all(findings).await.into_iter().flatten().collect()
}

impl Client {
    /// `None` if it is not installed.
    async fn examine(&self, variables: &Variables, url: &str) -> Option<Finding> {
        let (program, arguments) = self.command.split_first()?;
        let mut command = Command::new(program);
        command.args(arguments).arg(url).envs(variables).env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0");
        // In the working folder, Python would import whatever an agent has left there.
        let output = match output_of(command.current_dir("/")).await {
            // 127 is from a version manager's shim with nothing behind it.
            Ok(output) if output.status.code() == Some(127) => return None,
            Ok(output) => output,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => return None,
            Err(error) => return Some(Finding::failed(self.name, error.to_string(), self.fix)),
        };
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if self.absent.is_some_and(|sign| said.contains(sign)) {
            return None;
        }
        Some(if self.name == "wget" && said.contains(GNUTLS_DISTRUST) {
            Finding::warning(self.name, "refuses the CA, since this build reads no CA variable", self.fix)
        } else if !said.contains(self.reached) {
            Finding::failed(self.name, complaint(&said, variables), self.fix)
        } else if said.contains(FETCH_GOES_DIRECT) {
            Finding::warning(
                self.name,
                "trusts the CA, but this version's own fetch ignores the proxy",
                "Use Node 22.21 or 24 and later, or use --confine, under which such a request fails.",
            )
        } else {
            Finding::ok(self.name, "uses the proxy and trusts the CA")
        })
    }
}

/// The last line that speaks of a certificate, or else the last line. A client may quote the proxy's URL.
fn complaint(said: &str, variables: &Variables) -> String {
    let lines = || said.lines().rev().map(str::trim).filter(|line| !line.is_empty());
    let line = lines().find(|line| line.to_lowercase().contains("certificate")).or_else(|| lines().next());
    let line = line.unwrap_or("it got no answer, and did not say why");
    let token = variables.get("TOOLGATE_TOKEN").filter(|token| !token.is_empty());
    token.map_or_else(|| line.into(), |token| line.replace(token, "***")).chars().take(MAX_DETAIL_CHARS).collect()
}
