//! This host's own addresses.

use crate::error::{Failure, Fault};
use parking_lot::Mutex;
use std::time::{Duration, Instant};
use std::{net::IpAddr, sync::Arc};

const OWN_ADDRESSES_STAY: Duration = Duration::from_secs(2);

/// The addresses of this host's interfaces, which come and go.
pub fn own_addresses() -> Result<Arc<[IpAddr]>, Failure> {
    static KNOWN: Mutex<Option<(Instant, Arc<[IpAddr]>)>> = Mutex::new(None);
    let mut known = KNOWN.lock();
    if let Some((_, addresses)) = known.as_ref().filter(|(read, _)| read.elapsed() < OWN_ADDRESSES_STAY) {
        return Ok(addresses.clone());
    }
    let interfaces = nix::ifaddrs::getifaddrs().map_err(|error| {
        Failure::new(Fault::Unavailable, format!("Toolgate cannot list this host's own addresses: {error}"))
    })?;
    let addresses: Arc<[IpAddr]> = interfaces
        .filter_map(|interface| interface.address)
        .filter_map(|address| {
            let v4 = address.as_sockaddr_in().map(|v4| IpAddr::from(v4.ip()));
            v4.or_else(|| address.as_sockaddr_in6().map(|v6| v6.ip().into()))
        })
        .collect();
    *known = Some((Instant::now(), addresses.clone()));
    Ok(addresses)
}
