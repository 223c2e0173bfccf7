//! NVIDIA's cards, as far as a compiler and a roofline need to know them.

use crate::hlo::ElementType;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CardModel {
    /// As `--target` takes it.
    pub name: &'static str,
    /// As the driver reports it.
    pub title: &'static str,
    /// Ten times the compute capability.
    pub sm: u32,
    cores: u32,
    clock_ghz: f64,
    pub memory_mib: u64,
    pub gigabytes_per_second: u64,
    pub l2_kib: u64,
    /// Of the tensor cores, for dense products of 16 bits.
    teraflops: f64,
}

macro_rules! cards {
    ($($name:literal $title:literal $sm:literal $cores:literal $clock:literal $memory:literal $bandwidth:literal $l2:literal $teraflops:literal;)*) => {
        &[$(CardModel {
            name: $name, title: $title, sm: $sm, cores: $cores, clock_ghz: $clock, memory_mib: $memory,
            gigabytes_per_second: $bandwidth, l2_kib: $l2, teraflops: $teraflops,
        }),*]
    };
}

pub const CARDS: &[CardModel] = cards! {
    // name      title                           sm  SMs GHz   MiB     GB/s L2 KiB TFLOP/s
    "a100"       "NVIDIA A100-SXM4-80GB"         80  108 1.41  81_157  2039 40_960  312.0;
    "a100-40gb"  "NVIDIA A100-SXM4-40GB"         80  108 1.41  40_370  1555 40_960  312.0;
    "a100-pcie"  "NVIDIA A100 80GB PCIe"         80  108 1.41  81_050  1935 40_960  312.0;
    "a6000"      "NVIDIA RTX A6000"              86  84  1.8   48_676  768  6_144   155.0;
    "l4"         "NVIDIA L4"                     89  58  2.04  22_563  300  49_152  121.0;
    "l40s"       "NVIDIA L40S"                   89  142 2.52  45_589  864  98_304  362.0;
    "rtx4090"    "NVIDIA GeForce RTX 4090"       89  128 2.52  24_210  1008 73_728  165.0;
    "h100"       "NVIDIA H100 80GB HBM3"         90  132 1.98  81_007  3352 51_200  989.0;
    "h100-pcie"  "NVIDIA H100 PCIe"              90  114 1.755 81_007  2039 51_200  756.0;
    "h200"       "NVIDIA H200"                   90  132 1.98  143_156 4800 61_440  989.0;
    "b200"       "NVIDIA B200"                   100 148 1.965 182_642 7672 129_536 2250.0;
    "b300"       "NVIDIA B300"                   103 158 1.965 283_262 7936 132_352 2250.0;
    "gb200"      "NVIDIA GB200"                  100 152 2.062 188_730 7928 132_352 2500.0;
    "gb300"      "NVIDIA GB300"                  103 152 2.07  283_261 7928 132_352 2500.0;
    "rtxpro6000" "NVIDIA RTX PRO 6000 Blackwell" 120 188 2.6   97_280  1792 131_072 504.0;
};

impl CardModel {
    /// By the name that the driver gives, anywhere in `hardware`.
    pub fn of_hardware(hardware: &str) -> Option<&'static Self> {
        let named = CARDS.iter().filter(|card| hardware.contains(card.title));
        named.max_by_key(|card| card.title.len())
    }

    fn is_for_data_centers(&self) -> bool {
        [80, 90, 100, 103].contains(&self.sm)
    }

    fn lanes(&self) -> u32 {
        if self.sm == 80 { 64 } else { 128 }
    }

    fn nvlinks(&self) -> u32 {
        match self.sm {
            _ if !self.is_for_data_centers() || self.name.ends_with("pcie") => 0,
            80 => 12,
            _ => 18,
        }
    }

    /// Whether NVLink joins the machines of a rack, as in an NVL72.
    pub fn links_machines(&self) -> bool {
        self.name.starts_with("gb")
    }

    /// To the other cards of its NVLink domain, in one direction. Without NVLink, that is PCIe 4.
    pub fn link_gigabytes_per_second(&self) -> f64 {
        let each = if self.sm >= 100 { 50.0 } else { 25.0 };
        f64::max(each * f64::from(self.nvlinks()), 32.0)
    }

    /// The most flops in a second. `product` is the operands' type, for work on the tensor cores.
    pub fn peak_flops(&self, product: Option<ElementType>) -> f64 {
        let scalar = 2e9 * f64::from(self.cores * self.lanes()) * self.clock_ghz;
        match product.map(ElementType::bit_width) {
            None => scalar,
            Some(64..) if self.is_for_data_centers() => scalar,
            Some(64..) => scalar / 64.0,
            Some(bits) => self.teraflops * 1e12 * 16.0 / f64::from(bits.max(8)),
        }
    }

    /// A `GpuTargetConfigProto` as text. The versions are the oldest that XLA's plugins run on.
    pub fn target_config(&self) -> String {
        let Self {
            title,
            cores,
            clock_ghz,
            ..
        } = self;
        let (major, minor) = (self.sm / 10, self.sm % 10);
        let features = if self.sm >= 90 {
            "ACCELERATED_FEATURES"
        } else {
            "NONE"
        };
        let (threads, blocks) = if self.is_for_data_centers() {
            (2048, 32)
        } else {
            (1536, 16)
        };
        let shared = match self.sm {
            80 => 164 << 10,
            _ if self.is_for_data_centers() => 228 << 10,
            _ => 100 << 10,
        };
        let links = self.nvlinks();
        format!(
            r#"platform_name: "CUDA" device_description_str: "{title}"
            gpu_device_info {{
              name: "{title}" core_count: {cores} fpus_per_core: {} clock_rate_ghz: {clock_ghz}
              cuda_compute_capability {{ major: {major} minor: {minor} feature_extension: {features} }}
              device_memory_size: {} memory_bandwidth: {} l2_cache_size: {}
              shared_memory_per_block: 49152 shared_memory_per_core: {shared} shared_memory_per_block_optin: {}
              reserved_shared_memory_per_block: 1024 max_blocks_per_multiprocessor: {blocks}
              threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: {threads}
              thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
              block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
              registers_per_core_limit: 65536 registers_per_block_limit: 65536
              driver_version: "13.0.0" runtime_version: "12.8.0" compile_time_toolkit_version: "12.8.0"
              dnn_version: "9.10.0" cub_version: "3.1.2"
              device_interconnect_info {{ active_links: {links} }} collective_memory_granularity: 2097152
            }}"#,
            self.lanes(),
            self.memory_mib << 20,
            self.gigabytes_per_second * 1_000_000_000,
            self.l2_kib << 10,
            shared - 1024,
        )
    }
}
