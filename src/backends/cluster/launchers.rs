//! What SLURM, Open MPI and MPICH tell the processes that they start.

use std::net::Ipv6Addr;

/// Ports from here on are seldom in use. A job's name picks one, so that jobs on one machine
/// seldom want the same.
const FIRST_PORT: u16 = 61440;
const PORTS: u16 = 4096;
const MPI_URI: &str = "OMPI_MCA_orte_hnp_uri";

#[derive(Debug, PartialEq)]
pub struct Launch {
    pub launcher: &'static str,
    pub nodes: usize,
    pub id: usize,
    pub local_id: usize,
    /// What tells this start of the launcher from every other, where it says so.
    pub job: Option<String>,
    /// `None` where the launcher does not name its first machine.
    first_host: Option<String>,
}

impl Launch {
    pub fn from_environment() -> Option<Self> {
        Self::from_variables(&|name| std::env::var(name).ok())
    }

    /// `mpirun` inside a SLURM job sets both, and its own count.
    fn from_variables(get: &dyn Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name: &str| get(name)?.parse::<usize>().ok();
        let job = |names: &[&str]| {
            let setting = |name: &&str| Some(format!("{name}={} ", get(name)?));
            names.iter().filter_map(setting).reduce(|a, b| a + &b)
        };
        let open_mpi = || {
            Some(Self {
                launcher: "Open MPI",
                nodes: number("OMPI_COMM_WORLD_SIZE")?,
                id: number("OMPI_COMM_WORLD_RANK")?,
                local_id: number("OMPI_COMM_WORLD_LOCAL_RANK").unwrap_or(0),
                job: job(&[MPI_URI, "OMPI_MCA_ess_base_jobid", "PMIX_NAMESPACE"]),
                first_host: get(MPI_URI).and_then(|uri| mpi_host(&uri)),
            })
        };
        let mpich = || {
            Some(Self {
                launcher: "MPICH",
                nodes: number("PMI_SIZE")?,
                id: number("PMI_RANK")?,
                // SLURM can set the other two as well.
                local_id: number("MPI_LOCALRANKID")?,
                job: None,
                first_host: None,
            })
        };
        let slurm = || {
            Some(Self {
                launcher: "SLURM",
                nodes: number("SLURM_STEP_NUM_TASKS").or(number("SLURM_NTASKS"))?,
                id: number("SLURM_PROCID")?,
                local_id: number("SLURM_LOCALID").unwrap_or(0),
                job: job(&["SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID"]),
                first_host: Some(first_host(&get("SLURM_STEP_NODELIST")?)),
            })
        };
        open_mpi().or_else(mpich).or_else(slurm)
    }

    pub fn coordinator(&self) -> Option<String> {
        let hash = blake3::hash(self.job.as_ref()?.as_bytes());
        let [low, high, ..] = *hash.as_bytes();
        let port = FIRST_PORT + u16::from_le_bytes([low, high]) % PORTS;
        Some(format!("{}:{port}", self.first_host.as_ref()?))
    }
}

/// The first machine of a list such as `rack[2-3]-gpu[07-09,12],login`.
fn first_host(list: &str) -> String {
    let mut host = String::new();
    let mut rest = list;
    while let Some((name, ranges)) = rest.split_once('[').filter(|(name, _)| !name.contains(',')) {
        let (ranges, after) = ranges.split_once(']').unwrap_or((ranges, ""));
        host += name;
        host += ranges.split([',', '-']).next().unwrap_or_default();
        rest = after;
    }
    host + rest.split(',').next().unwrap_or_default()
}

/// From `JOB.0;tcp://HOST,OTHER:PORT`, or `JOB.0;tcp6://[HOST,OTHER]:PORT`.
fn mpi_host(uri: &str) -> Option<String> {
    if let Some((_, hosts)) = uri.split_once("tcp://") {
        return hosts.split([',', ':']).next().map(str::to_owned);
    }
    let hosts = uri.split_once("tcp6://")?.1.split([',', '[', ']']);
    // A link-local address is no use without its interface.
    let host = hosts
        .filter_map(|host| host.parse::<Ipv6Addr>().ok())
        .find(|host| !host.is_unicast_link_local())?;
    Some(format!("[{host}]"))
}

#[test]
fn launchers_name_their_first_machine() {
    let hosts = ["a", "a,b[1-2]", "gpu[07-09,12],b", "rack[2-3]-gpu[1,5]"].map(first_host);
    assert_eq!(hosts, ["a", "a", "gpu07", "rack2-gpu1"]);
    for (uri, host) in [
        ("1.0;tcp://10.0.0.1,10.1.0.1:34911", "10.0.0.1"),
        ("1.0;tcp6://[fe80::1,fd00::7]:34911", "[fd00::7]"),
        ("1.0;tcp6://[::1]:34911", "[::1]"),
    ] {
        assert_eq!(mpi_host(uri).as_deref(), Some(host));
    }
    // A batch script has a job, but no step.
    let of_script =
        |name: &str| (!name.contains("STEP") && name.starts_with("SLURM")).then(|| "2".into());
    assert_eq!(Launch::from_variables(&of_script), None);
}
