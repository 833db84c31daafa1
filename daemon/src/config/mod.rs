//! The config file. Every key is optional, and an unknown one is an error.

pub mod audit;
mod example;
mod live;
mod upstream_proxy;
mod webhook_secret;

pub use live::LiveConfig;
pub use upstream_proxy::UpstreamProxy;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use serde::Deserialize;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::{fs, time::Duration};
use toolgate_api::paths;
use toolgate_policy::{AddressException, HostPattern, Prices};
use url::Url;

/// Declares a section with each key's default beside it.
macro_rules! section {
    ($(#[$meta:meta])* $name:ident { $($(#[$key_meta:meta])* $key:ident: $type:ty = $default:expr),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$key_meta])* pub $key: $type,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }
    };
}

section!(Config {
    state_dir: PathBuf = paths::default_state_dir(),
    proxy: Proxy = Proxy::default(),
    control: Control = Control::default(),
    console: Console = Console::default(),
    metrics: Metrics = Metrics::default(),
    egress: Egress = Egress::default(),
    dial_out: DialOut = DialOut::default(),
    model: Model = Model::default(),
    approvals: Approvals = Approvals::default(),
    limits: Limits = Limits::default(),
    timeouts: Timeouts = Timeouts::default(),
    audit: audit::Config = audit::Config::default(),
    secrets: Secrets = Secrets::default(),
    prices: Prices = Prices::default(),
    fleet: Fleet = Fleet::default(),
    otel: Otel = Otel::default(),
    ca: Ca = Ca::default(),
    log: Log = Log::default(),
});

section!(Proxy { listen: SocketAddr = loopback(8877), anonymous: Anonymous = Anonymous::Auto });

/// What becomes of a caller with no credentials.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Anonymous {
    Allow,
    Deny,
    /// Served until the first agent is added. After that, dropping a token would shed an agent's rules.
    Auto,
}

section!(Secrets { dir: Option<PathBuf> = None });

impl Secrets {
    /// Where `--credential` looks: among systemd's credentials, and then in `dir`.
    pub fn folders(&self) -> Vec<PathBuf> {
        std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from).into_iter().chain(self.dir.clone()).collect()
    }
}

section!(
    #[derive(PartialEq)]
    Fleet {
        url: Option<String> = None,
        credentials_file: Option<PathBuf> = None,
        ca_file: Option<PathBuf> = None,
        trusted_keys: Vec<toolgate_fleet::PublicKey> = vec![],
        name: String = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into(),
        group: String = "default".into(),
        /// Whether calls' arguments may leave the host, in waiting calls and in records.
        share_arguments: bool = false,
    }
);

impl Fleet {
    fn check(&self) -> Result<()> {
        let Some(urls) = &self.url else { return Ok(()) };
        let is_plain = |url: Url| matches!(url.scheme(), "nats" | "tls") && url.username().is_empty() && url.has_host();
        let form = "must be like nats://HOST:4222 or tls://HOST:4222. A login goes in credentials_file";
        ensure!(urls.split(',').all(|url| url.trim().parse().is_ok_and(is_plain)), "fleet.url: {form}");
        ensure!(
            !self.trusted_keys.is_empty(),
            "fleet.trusted_keys: list a key that `toolgatectl fleet keygen` printed"
        );
        toolgate_policy::check_name("fleet.name", &self.name)?;
        Ok(toolgate_policy::check_name("fleet.group", &self.group)?)
    }
}

section!(Otel { endpoint: Option<Url> = None });

section!(Log { level: LogLevel = LogLevel::Info });

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

section!(Control { socket: PathBuf = paths::default_socket() });

section!(Console { listen: SocketAddr = loopback(8878) });

section!(Metrics { listen: SocketAddr = loopback(8879) });

section!(Egress {
    allow_reserved: Vec<AddressException> = vec![],
    extra_ca_files: Vec<PathBuf> = vec![],
    upstream_proxy: Option<UpstreamProxy> = None,
    no_proxy: Vec<HostPattern> = vec![],
});

section!(
    /// What the built-in tools and the registries may dial.
    DialOut {
        hosts: Vec<HostPattern> = "*".parse().into_iter().collect(),
        allow_reserved: Vec<AddressException> = vec![],
    }
);

section!(Model {
    /// Whether a removed call leaves a text that says why.
    notice: bool = true,
    on_refusal: OnRefusal = OnRefusal::Auto,
    /// The most further requests for one answer.
    max_rounds: usize = 3,
});

/// What becomes of an answer whose calls were all refused.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnRefusal {
    /// The model is told, and asked again.
    Continue,
    Stop,
    /// Continues where the rule has a condition, so that rules which never did spend no tokens unasked.
    Auto,
}

const MOST_ROUNDS: usize = 16;

section!(Approvals {
    #[serde(with = "humantime_serde")]
    timeout: Duration = minutes(5),
    max_pending: usize = 1024,
    max_pending_per_agent: usize = 64,
    webhook: Option<Url> = None,
    webhook_secret_file: Option<webhook_secret::WebhookSecret> = None,
});

section!(Limits {
    connections: usize = 32_768,
    /// Also the most requests that one agent may have in flight.
    connections_per_agent: usize = 16_384,
    header: ByteSize = ByteSize::kib(128),
    /// A request body or WebSocket message that is held to be read, as sent and once decoded.
    json_body: ByteSize = ByteSize::mib(64),
    /// What the filter of one response may hold back.
    held_call: ByteSize = ByteSize::mib(64),
    /// All held bytes together.
    memory: ByteSize = ByteSize::mib(512),
});

section!(
    /// None of these caps the length of a stream that keeps moving.
    Timeouts {
        /// For a new connection's first request head, and its TLS handshake.
        #[serde(with = "humantime_serde")]
        handshake: Duration = Duration::from_secs(30),
        /// For a client that sends or reads nothing.
        #[serde(with = "humantime_serde")]
        client_idle: Duration = minutes(15),
        /// For resolving, dialling and the upstream's TLS handshake.
        #[serde(with = "humantime_serde")]
        connect: Duration = Duration::from_secs(30),
        #[serde(with = "humantime_serde")]
        upstream_headers: Duration = minutes(30),
        #[serde(with = "humantime_serde")]
        upstream_idle: Duration = minutes(60),
        /// How long a held stream may be silent before it gets a no-op event.
        #[serde(with = "humantime_serde")]
        keep_alive: Duration = Duration::from_secs(2),
        /// How long a stop waits for open streams.
        #[serde(with = "humantime_serde")]
        drain: Duration = Duration::from_secs(30),
        /// For one call through the agent API.
        #[serde(with = "humantime_serde")]
        tool: Duration = Duration::from_secs(30),
    }
);

section!(
    /// The operator's own CA or intermediate, in place of one that the daemon makes.
    #[derive(Debug, PartialEq)]
    Ca {
        /// The signing certificate and those above it.
        cert_file: Option<PathBuf> = None,
        key_file: Option<PathBuf> = None,
    }
);

/// Far above any use, and far below where adding it to a clock overflows.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
/// hyper refuses to run with a smaller buffer.
const SMALLEST_HEADER_LIMIT: ByteSize = ByteSize::kib(8);
const LARGEST_HEADER_LIMIT: ByteSize = ByteSize::mib(16);

impl Config {
    /// With no file, the defaults.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let Some(file) = file else { return Ok(Self::default()) };
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let mut config = Self::parse(&text).with_context(|| format!("bad config in {}", file.display()))?;
        // For `toolgatectl sidecar`, which gives the daemon its rules only once it listens.
        if std::env::var_os("TOOLGATE_DENY_ANONYMOUS").is_some() {
            config.proxy.anonymous = Anonymous::Deny;
        }
        Ok(config)
    }

    fn parse(text: &str) -> Result<Self> {
        // toml's own message quotes the line, which may hold a password.
        let line = |error: &toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            before.matches('\n').count() + 1
        };
        let document = toml::Deserializer::parse(text).map_err(|e| anyhow!("line {}: {}", line(&e), e.message()))?;
        let config: Self = serde_path_to_error::deserialize(document).map_err(|error| {
            let (key, error) = (error.path().to_string(), error.inner());
            let example = example::line_for(&key).map_or(String::new(), |line| format!(". For example: {line}"));
            anyhow!("line {}: {key}: {}{example}", line(error), error.message())
        })?;
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        let Self { limits, timeouts, approvals, .. } = self;
        for (key, timeout) in [
            ("timeouts.handshake", timeouts.handshake),
            ("timeouts.client_idle", timeouts.client_idle),
            ("timeouts.connect", timeouts.connect),
            ("timeouts.upstream_headers", timeouts.upstream_headers),
            ("timeouts.upstream_idle", timeouts.upstream_idle),
            ("timeouts.keep_alive", timeouts.keep_alive),
            ("timeouts.drain", timeouts.drain),
            ("timeouts.tool", timeouts.tool),
            ("approvals.timeout", approvals.timeout),
        ] {
            ensure!((Duration::from_millis(1)..=LONGEST_TIMEOUT).contains(&timeout), "{key}: must be from 1ms to 7d");
        }
        for (key, limit) in [
            ("limits.connections", limits.connections),
            ("limits.connections_per_agent", limits.connections_per_agent),
            ("limits.json_body", bytes(limits.json_body)),
            ("limits.held_call", bytes(limits.held_call)),
            ("limits.memory", bytes(limits.memory)),
            ("approvals.max_pending", approvals.max_pending),
            ("approvals.max_pending_per_agent", approvals.max_pending_per_agent),
        ] {
            ensure!(limit > 0, "{key}: must be above 0");
        }
        ensure!(
            (SMALLEST_HEADER_LIMIT..=LARGEST_HEADER_LIMIT).contains(&limits.header),
            "limits.header: must be from {SMALLEST_HEADER_LIMIT} to {LARGEST_HEADER_LIMIT}"
        );
        ensure!(self.model.max_rounds <= MOST_ROUNDS, "model.max_rounds: must be from 0 to {MOST_ROUNDS}");
        for (key, path) in [("state_dir", &self.state_dir), ("control.socket", &self.control.socket)] {
            ensure!(!path.starts_with("~"), "{key}: only a shell knows what ~ means; write the full path");
        }
        let [proxy, console, metrics] = [self.proxy.listen, self.console.listen, self.metrics.listen];
        for (keys, one, other) in [
            ("proxy.listen and console.listen", proxy, console),
            ("proxy.listen and metrics.listen", proxy, metrics),
            ("console.listen and metrics.listen", console, metrics),
        ] {
            ensure!(one != other || one.port() == 0, "{keys} are both {one}; give each its own port");
        }
        self.audit.check()?;
        self.prices.check()?;
        self.fleet.check()?;
        for (key, url) in [("approvals.webhook", &approvals.webhook), ("otel.endpoint", &self.otel.endpoint)] {
            let is_plain = |url: &Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty();
            ensure!(url.iter().all(is_plain), "{key}: must be an http or https URL with no user name");
        }
        Ok(())
    }

    /// Takes back the keys that only a restart can change, and names those that differed.
    pub fn keep_startup_keys(&mut self, running: &Self) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(key: &'static str, new: &mut T, old: &T) -> Option<&'static str> {
            (std::mem::replace(new, old.clone()) != *old).then_some(key)
        }
        let differing = [
            keep("state_dir", &mut self.state_dir, &running.state_dir),
            keep("proxy.listen", &mut self.proxy.listen, &running.proxy.listen),
            keep("control.socket", &mut self.control.socket, &running.control.socket),
            keep("console.listen", &mut self.console.listen, &running.console.listen),
            keep("metrics.listen", &mut self.metrics.listen, &running.metrics.listen),
            keep("ca", &mut self.ca, &running.ca),
        ];
        differing.into_iter().flatten().collect()
    }
}

pub fn bytes(size: ByteSize) -> usize {
    size.as_u64().try_into().unwrap_or(usize::MAX)
}

fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        Config::parse(text).err().expect("the config is refused").to_string()
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let config =
            Config::parse("\u{feff}[limits]\r\n\r\njson_body = \"1 mib\" # small\r\nmemory = 4096\r\n").unwrap();
        assert_eq!((config.limits.json_body, config.limits.memory), (ByteSize::mib(1), ByteSize::kib(4)));
    }

    #[test]
    fn an_error_names_its_key() {
        assert!(error("[proxy]\nlisen = 1").starts_with("line 2: proxy.lisen: unknown field"));
        assert!(error("[proxy]\nlisten = \"nowhere\"").starts_with("line 2: proxy.listen:"));
        assert!(error("[egress]\nallow_reserved = [\"10.0.0.0/33\"]").contains("egress.allow_reserved[0]"));
        assert!(error("[timeouts]\nconnect = \"0s\"").starts_with("timeouts.connect:"));
        assert!(error("[limits]\nheader = 10").starts_with("limits.header:"));
        assert!(error("state_dir = '~/toolgate'").starts_with("state_dir:"));
        assert!(error("console.listen = '127.0.0.1:8877'").starts_with("proxy.listen and console.listen"));
    }

    #[test]
    fn a_value_of_the_wrong_kind_gets_an_example() {
        assert!(error("proxy.anonymous = true").ends_with(r#"For example: anonymous = "auto""#));
        assert!(error("metrics.listen = 'localhost:1'").ends_with(r#"For example: listen = "127.0.0.1:8879""#));
        assert!(error("timeouts.tool = 30").ends_with(r#"For example: tool = "30s""#));
    }

    #[test]
    fn an_error_never_shows_a_password() {
        for line in ["upstream_proxy = \"socks5://u:hunter2@localhost\"", "upstream_proxy = \"http://u:hunter2@"] {
            assert!(!error(&format!("[egress]\n{line}")).contains("hunter2"));
        }
    }

    #[test]
    fn the_default_timers_outlast_slow_models() {
        let timeouts = Timeouts::default();
        assert!(timeouts.upstream_headers > minutes(10) && timeouts.upstream_idle > minutes(10));
    }
}
