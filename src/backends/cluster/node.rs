//! This process as a member of a cluster: the key-value store, and what is built on it.

use std::net::SocketAddr;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Cluster;
use super::rendezvous::Rendezvous;
use crate::python::{Blob, Interpreter, Setup};
use crate::support::error::{Error, Fault, Result};
use crate::worker;

/// What a node logs before another's failure, as it ends.
pub(super) const FAILURE_SIGN: &str = "xlatool stops because ";

/// A live node may take any time, and a dead one ends the others through its heartbeat.
const FOR_EVER: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Node {
    pub cluster: Cluster,
    python: &'static Interpreter,
    /// Holds the coordinator's port.
    _rendezvous: Rendezvous,
}

impl Node {
    /// Waits until every node has come. Node 0 serves the others.
    pub(in crate::backends) fn join(
        cluster: &Cluster,
        python: &dyn Fn() -> Result<&'static Interpreter>,
    ) -> Result<&'static Self> {
        worker::stage(format!(
            "waiting for {} nodes at {}",
            cluster.nodes, cluster.coordinator
        ));
        let mut rendezvous = Rendezvous::meet(cluster)?;
        let host = rendezvous.first_address;
        if host.is_loopback() {
            worker::set_default_variable("NCCL_SOCKET_IFNAME", "lo");
            worker::set_default_variable("NCCL_IB_DISABLE", "1");
        }
        // gRPC would send the cluster's own traffic to the proxy for downloads.
        worker::set_default_variable("no_grpc_proxy", host.to_string());
        let python = python()?;
        python.prepare(&Setup::default().define("xlatool_node", include_str!("node.py")))?;
        let (patience, silence) = (cluster.patience().as_secs(), cluster.silence().as_secs());
        let serve = || {
            let request = json!({
                "host": host,
                "nodes": cluster.nodes,
                "patience": patience,
                "silence": silence,
            });
            python
                .call("xlatool_node.serve", request, &[])
                .map_err(|error| error.with_fault(Fault::Environment))
        };
        let port = rendezvous.service_port(cluster, serve)?;
        let request = json!({
            "service": SocketAddr::new(host, port),
            "nodes": cluster.nodes,
            "node": cluster.id,
            "host": rendezvous.own_address,
            "patience": patience,
            "silence": silence,
            "sign": FAILURE_SIGN,
        });
        python
            .call::<()>("xlatool_node.join", request, &[])
            .map_err(|error| error.with_fault(Fault::Environment))?;
        Ok(Box::leak(Box::new(Self {
            cluster: cluster.clone(),
            python,
            _rendezvous: rendezvous,
        })))
    }

    pub(in crate::backends) fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        self.python.call(
            "xlatool_node.put",
            json!({"key": key}),
            &[Blob::Bytes(value)],
        )
    }

    /// Waits until some node has put the key.
    pub(in crate::backends) fn get(&self, key: &str, timeout: Duration) -> Result<Vec<u8>> {
        let request = json!({"key": key, "milliseconds": timeout.min(FOR_EVER).as_millis()});
        self.python.call_for_bytes("xlatool_node.get", request, &[])
    }

    /// Leaves a value of any size for [`Node::receive`].
    pub(super) fn send(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let bytes = rmp_serde::to_vec_named(value)
            .map_err(|error| Error::environment(error.to_string()))?;
        self.python.call(
            "xlatool_node.send",
            json!({"key": key}),
            &[Blob::Bytes(&bytes)],
        )
    }

    pub(super) fn receive<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let bytes = self
            .python
            .call_for_bytes("xlatool_node.receive", json!({"key": key}), &[])?;
        rmp_serde::from_slice(&bytes).map_err(|error| {
            Error::environment(format!("another node sent something unreadable: {error}"))
        })
    }

    /// Every node's value, in their order. Each `topic` serves once.
    pub fn exchange<T: Serialize + DeserializeOwned>(
        &self,
        topic: &str,
        own: &T,
    ) -> Result<Vec<T>> {
        self.send(&format!("{topic}/{}", self.cluster.id), own)?;
        (0..self.cluster.nodes)
            .map(|node| self.receive(&format!("{topic}/{node}")))
            .collect()
    }

    /// Ends this node's part. A failure ends the other nodes too.
    pub fn leave<T>(&self, outcome: Result<T>) -> Result<T> {
        let Err(error) = outcome else {
            return self
                .python
                .call::<()>("xlatool_node.leave", json!({}), &[])
                .and(outcome);
        };
        let message = error.message().replace('\n', " ");
        // A broken link is most often another node's death, and only the coordinator can say whose.
        if ["Gloo", "gloo", "NCCL"]
            .iter()
            .any(|library| message.contains(library))
        {
            std::thread::sleep(2 * self.cluster.silence());
        }
        let report = json!({"message": format!("node {} failed: {message}", self.cluster.id)});
        // If the others cannot be told, they miss this node's heartbeat.
        let _ = self.python.call::<()>("xlatool_node.fail", report, &[]);
        Err(error)
    }
}
