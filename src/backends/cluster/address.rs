//! Where node 0 listens, given the coordinator's `HOST:PORT`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use crate::support::error::{Error, Result};

pub fn resolve(coordinator: &str) -> Result<Vec<SocketAddr>> {
    let found = coordinator.to_socket_addrs().map_err(|error| {
        Error::environment(format!("cannot resolve {coordinator}: {error}"))
            .with_help("give --coordinator an address of node 0's machine")
    })?;
    let plain = |mut address: SocketAddr| {
        address.set_ip(address.ip().to_canonical());
        address
    };
    Ok(found.map(plain).collect())
}

/// Fails when another process listens there, which gRPC's own listener would not.
pub fn listen(coordinator: &str) -> Result<TcpListener> {
    let mut addresses = resolve(coordinator)?;
    if let Some(first) = addresses.first()
        && is_reached_elsewhere(coordinator, first.ip())
    {
        addresses = vec![SocketAddr::new(every_interface(), first.port())];
    }
    let mut failure = io::Error::from(io::ErrorKind::AddrNotAvailable);
    for address in addresses {
        match TcpListener::bind(address) {
            Ok(listener) => return Ok(listener),
            Err(error) => failure = error,
        }
        // With another address of the same name, the nodes could reach either listener.
        if failure.kind() == io::ErrorKind::AddrInUse {
            break;
        }
    }
    let (cause, help) = match failure.kind() {
        io::ErrorKind::AddrInUse => (
            "the port is taken".to_owned(),
            "give every node a --coordinator with a free port",
        ),
        _ => (
            failure.to_string(),
            "--coordinator must name node 0's own machine, and a port that it may use",
        ),
    };
    let message = format!("node 0 cannot listen on {coordinator}: {cause}");
    Err(Error::environment(message)
        .with_code("cluster::listen")
        .with_help(help))
}

/// Many systems map their own name to loopback, and other machines know it by another address.
fn is_reached_elsewhere(coordinator: &str, resolved: IpAddr) -> bool {
    let host = coordinator.rsplit_once(':').map_or("", |(host, _)| host);
    let is_literal = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let is_localhost = host.to_lowercase().contains("localhost");
    resolved.is_loopback() && !is_literal && !is_localhost
}

/// IPv6's wildcard takes IPv4 too, unless the system says otherwise.
fn every_interface() -> IpAddr {
    match std::fs::read_to_string("/proc/sys/net/ipv6/bindv6only") {
        Ok(setting) if setting.trim() == "0" => Ipv6Addr::UNSPECIFIED.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    }
}

#[test]
fn only_a_machines_own_name_opens_more_than_loopback() {
    let loopback = IpAddr::from([127, 0, 1, 1]);
    assert!(is_reached_elsewhere("gpu07:7000", loopback));
    assert!(!is_reached_elsewhere("gpu07:7000", [10, 0, 0, 7].into()));
    for meant in ["127.0.1.1:7000", "[::1]:7000", "localhost:7000"] {
        assert!(!is_reached_elsewhere(meant, loopback));
    }
}
