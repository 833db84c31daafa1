//! Which addresses are reserved, and the operator's exceptions.

use crate::validate::quoted;
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::{fmt, str::FromStr};

const fn v4(octets: [u8; 4], prefix: u8) -> IpNet {
    IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix))
}

const fn v6([a, b, c]: [u16; 3], prefix: u8) -> IpNet {
    IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::new(a, b, c, 0, 0, 0, 0, 0), prefix))
}

/// IANA's special-purpose registries, multicast, and all IPv6 outside 2000::/3. The first match names the range.
const RANGES: &[(IpNet, &str)] = &[
    (v4([0, 0, 0, 0], 8), "this network"),
    (v4([10, 0, 0, 0], 8), "private"),
    (v4([100, 64, 0, 0], 10), "shared address space"),
    (v4([127, 0, 0, 0], 8), "loopback"),
    // Public by its number, but each Azure machine's own platform endpoint.
    (v4([168, 63, 129, 16], 32), "cloud platform"),
    (v4([169, 254, 0, 0], 16), "link-local"),
    (v4([172, 16, 0, 0], 12), "private"),
    (v4([192, 0, 0, 0], 24), "protocol assignments"),
    (v4([192, 0, 2, 0], 24), "documentation"),
    (v4([192, 31, 196, 0], 24), "AS112"),
    (v4([192, 52, 193, 0], 24), "multicast tunnelling"),
    (v4([192, 88, 99, 0], 24), "6to4 relay"),
    (v4([192, 168, 0, 0], 16), "private"),
    (v4([192, 175, 48, 0], 24), "AS112"),
    (v4([198, 18, 0, 0], 15), "benchmarking"),
    (v4([198, 51, 100, 0], 24), "documentation"),
    (v4([203, 0, 113, 0], 24), "documentation"),
    (v4([224, 0, 0, 0], 4), "multicast"),
    (v4([240, 0, 0, 0], 4), "future use"),
    (IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::LOCALHOST, 128)), "loopback"),
    (v6([0x2001, 0, 0], 23), "protocol assignments"),
    (v6([0x2001, 0xdb8, 0], 32), "documentation"),
    (v6([0x2620, 0x4f, 0x8000], 48), "AS112"),
    (v6([0x3fff, 0, 0], 20), "documentation"),
    (v6([0xfc00, 0, 0], 7), "unique local"),
    (v6([0xfe80, 0, 0], 10), "link-local"),
    (v6([0xff00, 0, 0], 8), "multicast"),
    (v6([0, 0, 0], 3), "not global"),
    (v6([0x4000, 0, 0], 2), "not global"),
    (v6([0x8000, 0, 0], 1), "not global"),
];

/// Why an address may not be dialled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reserved {
    Range(IpNet, &'static str),
    ThisHost,
    Excluded(IpNet),
}

impl fmt::Display for Reserved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range(range, purpose) => write!(f, "in {range} ({purpose})"),
            Self::ThisHost => f.write_str("one of this host's own"),
            Self::Excluded(range) => write!(f, "in {range}, which a \"!\" entry shuts out until that is removed"),
        }
    }
}

/// With no `port`, an exception for any one port counts.
pub fn check_address(
    ip: IpAddr,
    port: Option<u16>,
    own: &[IpAddr],
    exceptions: &[AddressException],
) -> Result<(), Reserved> {
    let dialled = ip.to_canonical();
    let reached = embedded_v4(dialled).map_or(dialled, IpAddr::V4);
    let covering = |ip| exceptions.iter().filter(move |exception| exception.covers(ip, port));
    if let Some(exclusion) = covering(dialled).chain(covering(reached)).find(|exception| exception.excludes) {
        return Err(Reserved::Excluded(exclusion.range));
    }
    let reserved = match RANGES.iter().find(|(range, _)| range.contains(&reached)) {
        Some(&(range, purpose)) => Reserved::Range(range, purpose),
        None if own.contains(&dialled) || own.contains(&reached) => Reserved::ThisHost,
        None => return Ok(()),
    };
    covering(dialled).next().map(drop).ok_or(reserved)
}

/// NAT64 and 6to4 addresses lead to the IPv4 address inside them.
fn embedded_v4(ip: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(ip) = ip else { return None };
    match ip.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some((u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}

/// An entry of `allow_reserved`: a range, an address, or an address and port. After `!`, it is shut out instead.
#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct AddressException {
    range: IpNet,
    port: Option<u16>,
    excludes: bool,
}

impl AddressException {
    fn covers(&self, ip: IpAddr, port: Option<u16>) -> bool {
        self.range.contains(&ip) && self.port.zip(port).is_none_or(|(own, port)| own == port)
    }
}

impl FromStr for AddressException {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let entry = text.strip_prefix('!').unwrap_or(text);
        let (range, port): (IpNet, _) = match (entry.parse(), entry.parse::<IpAddr>(), entry.parse::<SocketAddr>()) {
            (Ok(range), ..) => (range, None),
            (_, Ok(ip), _) => (ip.into(), None),
            (.., Ok(socket)) => (socket.ip().into(), Some(socket.port())),
            _ => {
                let forms = "\"127.0.0.0/8\", \"127.0.0.1\" or \"[::1]:11434\"";
                return Err(format!("{} is not an address or a range. Write it like {forms}", quoted(text)));
            }
        };
        if range.network().to_canonical() != range.network() {
            return Err(format!("{} is IPv4 written as IPv6. Write the IPv4 range that you mean", quoted(text)));
        }
        Ok(Self { range, port, excludes: entry.len() < text.len() })
    }
}

impl TryFrom<String> for AddressException {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
