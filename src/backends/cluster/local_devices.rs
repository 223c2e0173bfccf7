//! Which of a program's devices this process holds, and how whole results come together.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Deployment, Node};
use crate::backends::contract::Property;
use crate::backends::cuda;
use crate::backends::interface::Slot;
use crate::backends::signature::{Grid, Port};
use crate::python::Interpreter;
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

#[derive(Clone, Copy)]
pub enum LocalDevices {
    All,
    OfNode(&'static Node),
    /// The first device, which stands for all.
    Simulated,
}

impl LocalDevices {
    /// Joins the cluster, if there is one, through the jaxlib of the Python that `python` starts.
    pub fn take(
        deployment: &Deployment,
        devices: usize,
        python: &dyn Fn() -> Result<&'static Interpreter>,
    ) -> Result<Self> {
        match deployment {
            Deployment::Here => Ok(Self::All),
            Deployment::Simulated => Ok(Self::Simulated),
            Deployment::Cluster(cluster) => {
                cluster.check_devices(devices)?;
                Node::join(cluster, python).map(Self::OfNode)
            }
        }
    }

    pub fn node(self) -> Option<&'static Node> {
        if let Self::OfNode(node) = self {
            Some(node)
        } else {
            None
        }
    }

    /// Its part of a program's `devices`.
    pub fn range(self, devices: usize) -> Range<usize> {
        match self {
            Self::All => 0..devices,
            Self::Simulated => 0..1,
            Self::OfNode(node) => {
                let each = devices / node.cluster.nodes;
                node.cluster.id * each..(node.cluster.id + 1) * each
            }
        }
    }

    /// The card from which on this process takes its own. Those of one machine take turns, if they
    /// see them all.
    pub fn first_card(self, named: usize, devices: usize) -> Result<usize> {
        let count = self.range(devices).len();
        let present = cuda::cards_from(named)?.len();
        if present < count {
            let message = format!(
                "the program spans {count} devices, and from cuda:{named} on there are {present}"
            );
            let help = "--simulate times one shard on one card, and --device cpu gives any \
                        number; --replicas and --partitions override the module";
            return Err(Error::environment(message).with_help(help));
        }
        let skipped = self.node().map_or(0, |node| node.cluster.local_id * count);
        Ok(if skipped + count <= present {
            named + skipped
        } else {
            named
        })
    }

    /// The options of a GPU client that holds this share, from the card `first` on.
    pub fn gpu_options(self, first: usize, devices: usize) -> Vec<(&'static str, Property)> {
        /// The part of a card's memory that may be taken, as it is needed.
        const MEMORY_FRACTION: f32 = 0.95;
        let visible = (first as i64..).take(self.range(devices).len()).collect();
        let mut options = vec![
            ("preallocate", Property::Flag(false)),
            ("memory_fraction", Property::Float(MEMORY_FRACTION)),
            ("visible_devices", Property::Integers(visible)),
        ];
        let (id, nodes) = match self {
            Self::All => return options,
            Self::OfNode(node) => (node.cluster.id, node.cluster.nodes),
            Self::Simulated => {
                options.push(("enable_mock_nccl", Property::Flag(true)));
                options.push((
                    "mock_gpu_topology",
                    Property::Text(format!("1x{devices}x1")),
                ));
                (0, devices)
            }
        };
        options.push(("node_id", Property::Integer(id as i64)));
        options.push(("num_nodes", Property::Integer(nodes as i64)));
        options
    }

    /// A whole result, from the shards that `fetch` gives by their place in this share.
    ///
    /// Every node must ask for the same results in the same order. Node 0 gets them, and the others
    /// a token.
    pub fn gather(
        self,
        slot: &Slot,
        port: &Port,
        grid: Grid,
        mut fetch: impl FnMut(usize) -> Result<Tensor>,
    ) -> Result<Tensor> {
        static GATHERED: AtomicUsize = AtomicUsize::new(0);
        let node = match self {
            _ if port.is_token() => return Ok(Tensor::token()),
            Self::All => return slot.join(port, grid, fetch),
            Self::Simulated => {
                let shard = fetch(0)?;
                return slot.join(port, grid, |_| Ok(shard.clone()));
            }
            Self::OfNode(node) => node,
        };
        let own = self.range(grid.devices());
        let round = GATHERED.fetch_add(1, Ordering::Relaxed);
        let key = |device: usize| format!("result/{round}/{device}");
        if node.cluster.id == 0 {
            return slot.join(port, grid, |device| {
                if own.contains(&device) {
                    fetch(device)
                } else {
                    node.receive(&key(device))
                }
            });
        }
        for device in slot
            .joined_devices(port, grid)
            .filter(|device| own.contains(device))
        {
            node.send(&key(device), &fetch(device - own.start)?)?;
        }
        Ok(Tensor::token())
    }
}
