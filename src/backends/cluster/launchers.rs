//! What SLURM and Open MPI tell the processes that they start.

/// Ports from here on are seldom in use. A job's number picks one, so that jobs on one machine
/// differ.
const FIRST_PORT: u64 = 61440;
const PORTS: u64 = 4096;

#[derive(Debug, PartialEq)]
pub struct Launch {
    pub launcher: &'static str,
    pub nodes: usize,
    pub id: usize,
    pub local_id: usize,
    /// `None` where the launcher does not name its first machine.
    pub coordinator: Option<String>,
}

impl Launch {
    pub fn from_environment() -> Option<Self> {
        Self::from_variables(&|name| std::env::var(name).ok())
    }

    /// `mpirun` inside a SLURM job sets both, and its own count.
    fn from_variables(get: &dyn Fn(&str) -> Option<String>) -> Option<Self> {
        let number = |name: &str| get(name)?.parse::<usize>().ok();
        let open_mpi = || {
            Some(Self {
                launcher: "Open MPI",
                nodes: number("OMPI_COMM_WORLD_SIZE")?,
                id: number("OMPI_COMM_WORLD_RANK")?,
                local_id: number("OMPI_COMM_WORLD_LOCAL_RANK").unwrap_or(0),
                coordinator: get("OMPI_MCA_orte_hnp_uri").and_then(|uri| mpi_coordinator(&uri)),
            })
        };
        let slurm = || {
            let host = first_host(&get("SLURM_STEP_NODELIST")?);
            let job = number("SLURM_JOB_ID")? + number("SLURM_STEP_ID").unwrap_or(0);
            Some(Self {
                launcher: "SLURM",
                nodes: number("SLURM_STEP_NUM_TASKS").or(number("SLURM_NTASKS"))?,
                id: number("SLURM_PROCID")?,
                local_id: number("SLURM_LOCALID").unwrap_or(0),
                coordinator: Some(format!("{host}:{}", FIRST_PORT + job as u64 % PORTS)),
            })
        };
        open_mpi().or_else(slurm)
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

/// From `JOB.0;tcp://HOST,OTHER:PORT`. The low 16 bits of a job's number are the same in all jobs.
fn mpi_coordinator(uri: &str) -> Option<String> {
    let job: u64 = uri.split('.').next()?.parse().ok()?;
    let host = uri.split_once("tcp://")?.1.split([',', ':']).next()?;
    Some(format!("{host}:{}", FIRST_PORT + (job >> 16) % PORTS))
}

#[test]
fn launchers_name_their_first_machine() {
    let hosts = ["a", "a,b[1-2]", "gpu[07-09,12],b", "rack[2-3]-gpu[1,5]"].map(first_host);
    assert_eq!(hosts, ["a", "a", "gpu07", "rack2-gpu1"]);
    let coordinator = mpi_coordinator("196608.0;tcp://10.0.0.1,10.1.0.1:34911");
    assert_eq!(coordinator.as_deref(), Some("10.0.0.1:61443"));
    // A batch script has a job, but no step.
    let of_script =
        |name: &str| (!name.contains("STEP") && name.starts_with("SLURM")).then(|| "2".into());
    assert_eq!(Launch::from_variables(&of_script), None);
}
