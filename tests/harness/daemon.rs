//! The real `toolgated` in a temporary folder, and an admin's ways to it.

use crate::{Body, Client, Connection, ORG, Raw, Reply, eventually, full, get, soon, tls, until};
use http::{Request, header::CONTENT_TYPE};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use tempfile::TempDir;
use tokio::net::UnixStream;
use toolgate_api::Status;

/// A binary of the workspace, in the folder above the test executable's.
pub fn binary(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{} is missing: run `cargo build --workspace`", path.display());
    path
}

/// Dropping it kills the daemon and removes its folder.
pub struct Toolgate {
    dir: TempDir,
    child: Option<Child>,
    status: Option<Status>,
}

impl Toolgate {
    pub async fn start() -> Self {
        Self::with("").await
    }

    /// Starts with `toml` laid over the base config, key by key.
    pub async fn with(toml: &str) -> Self {
        let mut gate = Self::prepare(toml);
        gate.launch().await;
        gate
    }

    /// Writes the config and starts nothing.
    pub fn prepare(toml: &str) -> Self {
        let gate = Self { dir: tempfile::tempdir().unwrap(), child: None, status: None };
        fs::write(gate.dir().join("origins.pem"), tls::origin_ca_pem()).unwrap();
        gate.configure(toml);
        gate
    }

    /// Rewrites the config file, as the base config with `toml` laid over it.
    pub fn configure(&self, toml: &str) {
        let dir = self.dir().display();
        let base = format!(
            r#"
            state_dir = "{dir}/state"
            proxy.listen = "127.0.0.1:0"
            console.listen = "127.0.0.1:0"
            metrics.listen = "127.0.0.1:0"
            control.socket = "{dir}/control.sock"
            egress.allow_reserved = ["127.0.0.0/8", "::1"]
            egress.extra_ca_files = ["{dir}/origins.pem"]
            "#
        );
        let mut config: toml::Table = base.parse().unwrap();
        for (key, value) in toml.parse::<toml::Table>().unwrap() {
            match (config.get_mut(&key), value) {
                (Some(toml::Value::Table(section)), toml::Value::Table(keys)) => section.extend(keys),
                (_, value) => drop(config.insert(key, value)),
            }
        }
        fs::write(self.config_file(), config.to_string()).unwrap();
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn config_file(&self) -> PathBuf {
        self.dir().join("toolgate.toml")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.dir().join("state")
    }

    pub fn socket(&self) -> PathBuf {
        self.dir().join("control.sock")
    }

    /// As it was at the last start. The ports change with each.
    pub fn status(&self) -> &Status {
        self.status.as_ref().expect("the daemon was started")
    }

    /// Starts the daemon and waits until it answers.
    pub async fn launch(&mut self) {
        self.launch_under(&[]).await;
    }

    /// As [`Self::launch`], behind a command that ends by executing its arguments, such as `prlimit`.
    pub async fn launch_under(&mut self, wrapper: &[&str]) {
        assert!(self.child.is_none(), "the daemon is running");
        let log = fs::File::options().create(true).append(true).open(self.dir().join("log")).unwrap();
        let child = self.command(wrapper).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let socket = self.socket();
        let child = self.child.insert(child);
        let ready = eventually("the daemon to start", async || {
            assert_eq!(child.try_wait().unwrap(), None, "the daemon exited");
            let mut connection = Connection::over(Raw::new(UnixStream::connect(&socket).await.ok()?), false).await;
            connection.try_stream(get("/api/status")).await.ok()
        });
        let reply = ready.await.whole().await;
        self.status = Some(serde_json::from_value(reply.expect(200, "").json()).unwrap());
    }

    /// Runs a daemon on this config that is expected to exit by itself.
    pub async fn run_to_exit(&self) -> Output {
        Output::of(self.command(&[]).into()).await
    }

    fn command(&self, wrapper: &[&str]) -> Command {
        let mut words = wrapper.iter().map(PathBuf::from).chain([binary("toolgated")]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).arg("--config").arg(self.config_file()).stdin(Stdio::null());
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.as_ref().expect("the daemon is running").id() as i32), signal).unwrap();
    }

    /// Waits for the daemon to exit.
    pub async fn exited(&mut self) -> ExitStatus {
        let child = self.child.as_mut().expect("the daemon is running");
        let status = eventually("the daemon to exit", async || child.try_wait().unwrap()).await;
        self.child = None;
        status
    }

    /// SIGTERM, and a clean exit.
    pub async fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        assert!(self.exited().await.success());
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.exited().await;
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.launch().await;
    }

    /// Rewrites the config, sends SIGHUP, and waits until the daemon has taken it.
    pub async fn reload(&self, toml: &str) {
        let reloads = || self.log().matches("reloaded the config").count();
        let before = reloads();
        self.configure(toml);
        self.signal(Signal::SIGHUP);
        until("a reload", async || reloads() > before).await;
    }

    /// Standard output and error, of every start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("log")).unwrap_or_default()).into_owned()
    }

    pub async fn wait_for_log(&self, text: &str) {
        until(text, async || self.log().contains(text)).await;
    }

    /// `toolgatectl`, pointed at this daemon, for a test that sets its input or lets it run.
    pub fn ctl_command(&self, arguments: &[&str]) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(binary("toolgatectl"));
        command.args(arguments).current_dir(self.dir()).stdin(Stdio::null()).kill_on_drop(true);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("TOOLGATE_SOCKET", self.socket());
        command
    }

    /// Runs `toolgatectl` in [`Self::dir`].
    pub async fn ctl(&self, arguments: &[&str]) -> Output {
        Output::of(self.ctl_command(arguments)).await
    }

    /// Any request on the control socket.
    pub async fn admin_request(&self, request: Request<Body>) -> Reply {
        let socket = UnixStream::connect(self.socket()).await.unwrap();
        Connection::over(Raw::new(socket), false).await.send(request).await
    }

    /// A request on the control socket. Null is no body.
    pub async fn admin(&self, method: &str, path: &str, body: Value) -> Reply {
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, "application/json");
        let content = if body.is_null() { String::new() } else { body.to_string() };
        self.admin_request(request.body(full(content)).unwrap()).await
    }

    /// As [`Self::admin`], for a request that must succeed.
    pub async fn api(&self, method: &str, path: &str, body: Value) -> Value {
        let reply = self.admin(method, path, body).await;
        assert!((200..300).contains(&reply.status), "{method} {path}: {reply:?}");
        reply.json()
    }

    /// Adds an agent to the org `default`, and returns its token.
    pub async fn add_agent(&self, id: &str) -> String {
        self.api("POST", &format!("{ORG}/agents"), json!({"id": id})).await["token"].as_str().unwrap().into()
    }

    /// Adds an agent to the org `default`, and returns a client with its token.
    pub async fn agent(&self, id: &str) -> Client {
        self.client().with_token(&self.add_agent(id).await)
    }

    pub async fn add_policy(&self, policy: Value) {
        self.api("POST", &format!("{ORG}/tool-policies"), policy).await;
    }

    /// Denies a pattern for every agent of `default`. The rule for `wipe` is named `no-wipe`.
    pub async fn deny(&self, tool: &str) {
        let name = format!("no-{}", tool.replace(|c: char| !c.is_ascii_alphanumeric(), "x"));
        self.add_policy(json!({"name": name, "tool": tool, "action": "deny"})).await;
    }

    /// The audit records that match a query such as `kind=call`, oldest first.
    pub async fn audit(&self, query: &str) -> Vec<Value> {
        let path = format!("/api/audit?after=0&limit=1000&{query}");
        serde_json::from_value(self.api("GET", &path, Value::Null).await).unwrap()
    }

    /// Waits for `count` matching records, as one is written only after its answer, and asserts that there are no more.
    pub async fn records(&self, query: &str, count: usize) -> Vec<Value> {
        let what = format!("{count} audit records with {query}");
        let found = eventually(&what, async || Some(self.audit(query).await).filter(|all| all.len() >= count)).await;
        assert_eq!(found.len(), count, "{found:#?}");
        found
    }

    /// A GET on the metrics port.
    pub async fn monitoring(&self, path: &str) -> Reply {
        let socket = Raw::connect(self.status().metrics.parse().unwrap()).await;
        Connection::over(socket, false).await.send(get(path)).await
    }

    /// The value of a series such as `name{label="x"}`, or 0.
    pub async fn metric(&self, series: &str) -> f64 {
        let page = self.monitoring("/metrics").await.text();
        page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok()).unwrap_or(0.0)
    }

    /// What the process holds in memory, or has at its peak with `VmHWM`.
    pub fn memory_mib(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.status().pid)).unwrap();
        status.split_once(field).unwrap().1.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    /// An anonymous client. After a restart, make a new one.
    pub fn client(&self) -> Client {
        let Status { proxy, pid, ca_file, .. } = self.status();
        // The daemon may have mounts of its own.
        Client::new(
            proxy.parse().unwrap(),
            fs::read_to_string(format!("/proc/{pid}/root{ca_file}")).or(fs::read_to_string(ca_file)).unwrap(),
        )
    }
}

impl Drop for Toolgate {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("--- the daemon's log ---\n{log}");
        } else {
            assert!(!log.contains("panicked at"), "the daemon panicked:\n{log}");
        }
    }
}

/// How a command ended.
#[derive(Debug)]
pub struct Output {
    /// -1 after a signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub async fn of(mut command: tokio::process::Command) -> Self {
        let output = soon("a command to end", command.kill_on_drop(true).output()).await.unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Asserts success, and returns standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }

    /// Asserts success, and parses standard output.
    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.ok();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text}"))
    }

    /// Asserts the exit code, and that standard error holds `text`.
    #[track_caller]
    pub fn fails(&self, code: i32, text: &str) {
        assert!(self.code == code && self.stderr.contains(text), "expected {code} with {text:?}, got {self:?}");
    }
}
