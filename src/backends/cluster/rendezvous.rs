//! The nodes find each other, and prove that they belong to one job, before XLA's service starts.
//!
//! XLA's service takes any client, and shares its port with any other service. So node 0 holds the
//! coordinator's port itself, and tells only the nodes that it has admitted where the service is.

use std::collections::btree_map::{BTreeMap, Entry};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use serde::{Deserialize, Serialize};

use super::{Cluster, JOB_KEY_VARIABLE, address, name_nodes};
use crate::support::error::{Error, Fault, Result};
use crate::support::table::printable;
use crate::worker;

/// How long a connection may take to open, or to answer the challenge. A slower node tries again.
const ANSWER_TIME: Duration = Duration::from_secs(2);

/// In the order in which they are sent, a line of JSON each.
#[derive(Serialize, Deserialize)]
enum Message {
    Challenge(u64),
    Hello {
        node: usize,
        nodes: usize,
        proof: String,
        challenge: u64,
    },
    Admitted {
        proof: String,
    },
    /// All have come, and can reach node 0 at this address.
    Complete(IpAddr),
    /// The port of XLA's service.
    Serving(u16),
    /// From node 0, in place of any later message.
    Failed(Error),
}

pub struct Rendezvous {
    /// Node 0's address, as all nodes can reach it. It is loopback only if all are on one machine.
    pub first_address: IpAddr,
    /// This node's address, likewise.
    pub own_address: IpAddr,
    /// Node 0 has a link to each other node, and they have one to it.
    links: Vec<Link>,
    /// Keeps the port taken while the job runs.
    _listener: Option<TcpListener>,
}

impl Rendezvous {
    /// Waits until every node has come.
    pub fn meet(cluster: &Cluster) -> Result<Self> {
        let deadline = Instant::now() + cluster.patience();
        match cluster.id {
            0 => Self::host(cluster, deadline),
            _ => Self::visit(cluster, deadline),
        }
    }

    fn host(cluster: &Cluster, deadline: Instant) -> Result<Self> {
        let listener = address::listen(&cluster.coordinator)?;
        let broken = |error| Error::environment(format!("node 0 cannot take connections: {error}"));
        listener.set_nonblocking(true).map_err(broken)?;
        let mut admitted = BTreeMap::new();
        while admitted.len() + 1 < cluster.nodes && Instant::now() < deadline {
            // An interrupted wait only comes round sooner.
            let _ = poll(
                &mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)],
                100_u8,
            );
            let stream = match listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) => {
                    return Err(broken(error).with_help("raise `ulimit -n` above the nodes' count"));
                }
                Err(_) => continue,
            };
            // Whatever else connects, such as a probe of the port, is no reason to stop.
            let _ = admit(cluster, Link::new(stream), &mut admitted);
        }
        let missing = Vec::from_iter((1..cluster.nodes).filter(|id| !admitted.contains_key(id)));
        let mut links = Vec::from_iter(admitted.into_values());
        if let Some(nodes) = name_nodes(&missing) {
            let error = absent(cluster, &nodes);
            tell_all(&mut links, &Message::Failed(error.clone()));
            return Err(error);
        }
        let reached_at: io::Result<Vec<_>> = links.iter().map(Link::own_address).collect();
        let outermost = reached_at
            .map_err(broken)?
            .into_iter()
            .min_by_key(IpAddr::is_loopback);
        let address = outermost.ok_or_else(|| Error::usage("a cluster needs two nodes"))?;
        tell_all(&mut links, &Message::Complete(address));
        Ok(Self {
            first_address: address,
            own_address: address,
            links,
            _listener: Some(listener),
        })
    }

    fn visit(cluster: &Cluster, deadline: Instant) -> Result<Self> {
        const BETWEEN_TRIES: Duration = Duration::from_millis(50);
        let addresses = address::resolve(&cluster.coordinator)?;
        let mut link = loop {
            let greeted = addresses.iter().find_map(|address| {
                let stream = TcpStream::connect_timeout(address, ANSWER_TIME).ok()?;
                greet(cluster, Link::new(stream), deadline).ok()
            });
            match greeted {
                Some(outcome) => break outcome?,
                None if Instant::now() > deadline => return Err(absent(cluster, "node 0")),
                None => std::thread::sleep(BETWEEN_TRIES),
            }
        };
        let Message::Complete(first_address) = link.hear_from_first(cluster)? else {
            return Err(lost(cluster));
        };
        let local = link.own_address().map_err(|_| lost(cluster))?;
        Ok(Self {
            first_address,
            // Loopback means that this is node 0's machine, which the others know by that address.
            own_address: if local.is_loopback() {
                first_address
            } else {
                local
            },
            links: vec![link],
            _listener: None,
        })
    }

    /// The port of XLA's service, which node 0 starts with `serve`.
    pub fn service_port(
        &mut self,
        cluster: &Cluster,
        serve: impl FnOnce() -> Result<u16>,
    ) -> Result<u16> {
        if cluster.id == 0 {
            let port = serve();
            let news = match &port {
                Ok(port) => Message::Serving(*port),
                Err(error) => Message::Failed(error.clone().context("node 0 failed")),
            };
            tell_all(&mut self.links, &news);
            return port;
        }
        match self.links[0].hear_from_first(cluster)? {
            Message::Serving(port) => Ok(port),
            _ => Err(lost(cluster)),
        }
    }
}

/// Node 0's side of the handshake.
fn admit(
    cluster: &Cluster,
    mut link: Link,
    admitted: &mut BTreeMap<usize, Link>,
) -> io::Result<()> {
    let own_challenge = fastrand::u64(..);
    link.send(&Message::Challenge(own_challenge))?;
    let Message::Hello {
        node,
        nodes,
        proof,
        challenge,
    } = link.receive(ANSWER_TIME)?
    else {
        return Ok(());
    };
    let refusal = if proof != prove(cluster, node, own_challenge) {
        "it belongs to another job".to_owned()
    } else if nodes != cluster.nodes || !(1..nodes).contains(&node) {
        format!("it counts {nodes} nodes, and node 0 {}", cluster.nodes)
    } else if let Entry::Vacant(place) = admitted.entry(node) {
        let proof = prove(cluster, 0, challenge);
        link.send(&Message::Admitted { proof })?;
        place.insert(link);
        return Ok(());
    } else {
        format!("another node {node} has come already")
    };
    let peer = link.0.get_ref().peer_addr()?.ip().to_canonical();
    worker::note(format!(
        "note: turned away a node {node} from {peer}: {refusal}"
    ));
    link.send(&Message::Failed(refused(cluster, node, &refusal)))
}

/// Another node's side. The outer error means that no node 0 has answered yet.
fn greet(cluster: &Cluster, mut link: Link, deadline: Instant) -> io::Result<Result<Link>> {
    let unexpected = || io::Error::from(io::ErrorKind::InvalidData);
    let stream = link.0.get_ref();
    // On loopback, a connection to a port that is still free can reach itself.
    if stream.local_addr()? == stream.peer_addr()? {
        return Err(unexpected());
    }
    let left = deadline.saturating_duration_since(Instant::now());
    let Message::Challenge(challenge) = link.receive(left.max(ANSWER_TIME))? else {
        return Err(unexpected());
    };
    let own_challenge = fastrand::u64(..);
    link.send(&Message::Hello {
        node: cluster.id,
        nodes: cluster.nodes,
        proof: prove(cluster, cluster.id, challenge),
        challenge: own_challenge,
    })?;
    Ok(match link.receive(cluster.patience())? {
        Message::Admitted { proof } if proof == prove(cluster, 0, own_challenge) => Ok(link),
        Message::Failed(error) => Err(from_first(&error)),
        _ => Err(refused(cluster, cluster.id, "it belongs to another job")),
    })
}

/// Shows that `node` knows the job's key, which is never sent.
fn prove(cluster: &Cluster, node: usize, challenge: u64) -> String {
    let job = cluster.job_key.as_deref().unwrap_or_default();
    let key = blake3::derive_key("xlatool rendezvous 1", job.as_bytes());
    blake3::keyed_hash(&key, format!("{node} {challenge}").as_bytes()).to_string()
}

/// A node that has gone meanwhile is named when it fails to join XLA's service.
fn tell_all(links: &mut [Link], message: &Message) {
    for link in links {
        let _ = link.send(message);
    }
}

fn refused(cluster: &Cluster, node: usize, cause: &str) -> Error {
    let place = &cluster.coordinator;
    Error::environment(format!("node {node} cannot join at {place}: {cause}"))
        .with_code("cluster::refused")
        .with_help(format!(
            "give each job a --coordinator port of its own, and all its nodes the same \
             {JOB_KEY_VARIABLE}"
        ))
}

fn absent(cluster: &Cluster, nodes: &str) -> Error {
    let (place, waited) = (&cluster.coordinator, cluster.patience().as_secs());
    Error::environment(format!("{nodes} did not come to {place} within {waited} s"))
        .with_code("cluster::node")
        .with_help("see that node's own output; raise --timeout to wait longer")
}

fn lost(cluster: &Cluster) -> Error {
    let place = &cluster.coordinator;
    Error::new(
        Fault::Crash,
        format!("node 0 died, or {place} cannot be reached any more"),
    )
    .with_code("cluster::node")
    .with_help("see that node's own output")
}

/// Keeps only the words of an error that came over the network.
fn from_first(error: &Error) -> Error {
    Error::environment(printable(error.message()))
        .with_code("cluster::node")
        .with_help(printable(error.help().unwrap_or("see node 0's output")))
}

struct Link(BufReader<TcpStream>);

impl Link {
    fn new(stream: TcpStream) -> Self {
        // Only a delay depends on it.
        let _ = stream.set_nodelay(true);
        Self(BufReader::new(stream))
    }

    fn own_address(&self) -> io::Result<IpAddr> {
        Ok(self.0.get_ref().local_addr()?.ip().to_canonical())
    }

    fn send(&mut self, message: &Message) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        self.0.get_mut().write_all(line.as_bytes())
    }

    fn receive(&mut self, timeout: Duration) -> io::Result<Message> {
        const LONGEST_LINE: u64 = 1 << 14;
        self.0.get_ref().set_read_timeout(Some(timeout))?;
        let mut line = String::new();
        self.0.by_ref().take(LONGEST_LINE).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// Node 0 gives up first, since it knows who is missing.
    fn hear_from_first(&mut self, cluster: &Cluster) -> Result<Message> {
        match self.receive(cluster.patience() + 2 * ANSWER_TIME) {
            Ok(Message::Failed(error)) => Err(from_first(&error)),
            Ok(message) => Ok(message),
            Err(_) => Err(lost(cluster)),
        }
    }
}
