//! Runs one of XLA's own passes, and nothing else.
//!
//! XLA has no call for that. So it compiles the module with every other pass disabled, and dumps
//! it just before and just after the first run of this one. The worker ends there.
//!
//! Invariant: a pass that did not run, or that got another module than the one given, is an error.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::compile::pass_log::PassLog;
use super::compile::{Session, Shortcuts, explain_abort};
use super::lower::DISABLED_PASSES;
use super::plan::{BuildOptions, Destination, Plan, plan};
use super::read::Program;
use crate::analysis::diff::diff;
use crate::backends::XlaFlag;
use crate::backends::device::Device;
use crate::backends::target::gpu::GpuTarget;
use crate::hlo::{self, CPU_COMPILER_MARK, Module, Opcode, proto, shardy};
use crate::support::error::{Error, Result};
use crate::support::{files, memo};
use crate::worker;

/// Stands for all that happens to a module before XLA's first pass.
pub const IMPORT: &str = "import";

/// The usual names of passes that some compilers call otherwise.
const ALIASES: [(&str, &str); 2] = [
    ("fusion", "priority-fusion"),
    ("spmd-partitioner", "spmd-partitioning"),
];

/// The passes of one compiler.
pub struct XlaPasses {
    device: Device,
    target: Option<GpuTarget>,
    build: BuildOptions,
    timeout: Option<Duration>,
    /// The user has accepted that a module changes on its way in.
    accepts_import: bool,
    known: OnceCell<Catalog>,
}

#[derive(Serialize, Deserialize)]
pub struct Catalog {
    pub compiler: String,
    /// In the order of their first runs.
    pub passes: Vec<String>,
    /// Those that run on a module of each [`Partitioning`].
    by_partitioning: Vec<Vec<String>>,
    pipelines: Vec<String>,
}

/// A compiler chooses its passes by this.
#[derive(Clone, Copy, PartialEq)]
enum Partitioning {
    None,
    Gspmd,
    Shardy,
}

impl XlaPasses {
    /// jaxlib changes a module before its first pass, so the default CPU is the plugin here.
    pub fn new(
        device: &Device,
        target: Option<GpuTarget>,
        build: &BuildOptions,
        timeout: Option<Duration>,
        accepts_import: bool,
    ) -> Self {
        let device = match device {
            _ if *device == Device::CPU || device.is_auto() => Device::PJRT_CPU,
            named => named.clone(),
        };
        Self {
            device,
            target,
            build: BuildOptions {
                no_cache: true,
                ..build.clone()
            },
            timeout,
            accepts_import,
            known: OnceCell::new(),
        }
    }

    fn plan<'p>(&self, program: &'p Program, options: &BuildOptions) -> Result<Plan<'p>> {
        let destination = match &self.target {
            Some(target) => Destination::Cards(&self.device, target, None),
            None => Destination::LikeDevice(&self.device),
        };
        plan(program, destination, options)
    }

    pub fn catalog(&self) -> Result<&Catalog> {
        if let Some(known) = self.known.get() {
            return Ok(known);
        }
        refuse_flags_of_ours(&self.build.flags)?;
        let options = BuildOptions {
            explains: false,
            ..self.build.clone()
        };
        let programs = [
            sample(Partitioning::None)?,
            sample(Partitioning::Gspmd)?,
            sample(Partitioning::Shardy)?,
        ];
        let first = self.plan(&programs[0], &options)?;
        let compiler = first.compiler();
        if !compiler.schema.is_xla() {
            let message = format!("{} has none of XLA's passes", compiler.title);
            return Err(Error::usage(message).with_help("use --device pjrt:cpu or cuda:0"));
        }
        let place = if self.target.is_some() {
            "the card of --target"
        } else {
            &compiler.device
        };
        let name = format!("{} for {place}", compiler.title);
        let flags = (&options.flags, super::inherited_xla_flags());
        let card = self.target.as_ref().map(|target| &target.config);
        let identity = format!("{} {name} {card:?} {flags:?}", compiler.digest);
        let catalog = memo::remembered("xla-passes-2", &identity, || {
            let log = |program| PassLog::record(&self.plan(program, &options)?, &options, None);
            let logs = programs.iter().map(log).collect::<Result<Vec<_>>>()?;
            Catalog::of(name.clone(), logs)
        })?;
        Ok(self.known.get_or_init(|| catalog))
    }

    /// `None` until a pass was looked up.
    pub fn compiler_in_use(&self) -> Option<&str> {
        self.known.get().map(|catalog| catalog.compiler.as_str())
    }

    /// The compiler's own spelling of a name.
    pub fn resolve(&self, name: &str) -> Result<&str> {
        let catalog = self.catalog()?;
        let find = |name: &str| {
            let is_alike = |known: &&String| known.replace('_', "-") == name.replace('_', "-");
            let mut passes = catalog.passes.iter();
            (passes.clone().find(|known| *known == name)).or_else(|| passes.find(is_alike))
        };
        let alias = || find(ALIASES.iter().find(|(usual, _)| *usual == name)?.1);
        match find(name).or_else(alias) {
            Some(known) => Ok(known),
            None if name == IMPORT => Ok(IMPORT),
            None => {
                let is_pipeline = catalog.pipelines.iter().any(|known| known == name);
                let message = match is_pipeline {
                    true => format!(
                        "`{name}` is a pipeline of {}, and not one pass",
                        catalog.compiler
                    ),
                    false => format!("{} has no pass `{name}`", catalog.compiler),
                };
                let names: Vec<String> = catalog
                    .passes
                    .iter()
                    .map(|it| format!("xla:{it}"))
                    .collect();
                let close = crate::support::error::closest(name, names.iter().map(|it| &it[4..]));
                Err(Error::usage(message).with_help(match close {
                    Some(close) => format!("did you mean `xla:{close}`?"),
                    None => "`xlatool opt --list-passes` shows them all".to_owned(),
                }))
            }
        }
    }

    /// The module after the pass; `None` if the pass leaves it as it is.
    pub fn run(&self, name: &str, module: &Module) -> Result<Option<Module>> {
        let (pass, catalog) = (self.resolve(name)?, self.catalog()?);
        let program = Program::verbatim(module)?;
        if pass != IMPORT {
            catalog.check_runs_on(&program, pass)?;
        }
        // Any pass that every module meets shows how the module arrives.
        let dumped = if pass == IMPORT { "dce" } else { pass };
        let Some([arrived, after]) = self.dumps_around(dumped, &program)? else {
            let message = format!("{} did not reach `{pass}` on this module", catalog.compiler);
            return Err(Error::input(message)
                .with_help("it may count on passes before it, which are all switched off"));
        };
        let given = program.module()?;
        let read = |bytes: &[u8]| Ok::<_, Error>(with_header_of(&given, proto::decode(bytes)?));
        let arrived_module = read(&arrived)?;
        if pass == IMPORT {
            return Ok((!diff(module, &arrived_module).is_empty()).then_some(arrived_module));
        }
        if !self.accepts_import {
            refuse_change(&given, &arrived_module, pass, &catalog.compiler)?;
        }
        let after = read(&after)?;
        let is_same = hlo::text::print(&after) == hlo::text::print(&arrived_module);
        Ok((!is_same).then_some(after))
    }

    /// `None` if the pass did not run.
    fn dumps_around(&self, pass: &str, program: &Program) -> Result<Option<[Vec<u8>; 2]>> {
        let catalog = self.catalog()?;
        let folder = files::scratch_folder()?;
        let others = catalog.passes.iter().map(String::as_str);
        let others = others.filter(|&name| name != pass);
        let pattern: String = pass
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '.' })
            .collect();
        let mut options = self.build.clone();
        let plan = self.plan(program, &options)?;
        let flags = [
            (DISABLED_PASSES, &*Vec::from_iter(others).join(",")),
            ("xla_dump_to", &*folder.path().to_string_lossy()),
            // Newer releases dump nothing before a pass that follows a disabled one.
            (
                "xla_dump_hlo_pass_re",
                &format!("^({pattern}|pipeline-start)$"),
            ),
            ("xla_dump_hlo_module_re", ".*"),
            ("xla_dump_max_hlo_modules", "-1"),
            ("xla_dump_hlo_as_proto", "true"),
            ("xla_dump_hlo_as_text", "false"),
            ("xla_dump_compress_protos", "false"),
        ]
        .map(|(name, value)| XlaFlag::new(name, value));
        let schema = &plan.compiler().schema;
        options.flags.extend(
            flags
                .into_iter()
                .filter(|flag| schema.option(&flag.name).is_some()),
        );
        let shortcuts = Shortcuts::new()?;
        // What follows may take long, or never end, without the passes that it counts on.
        let has_dumped = || first_dumps(folder.path(), pass).is_some();
        let watch = worker::Watch {
            timeout: self.timeout,
            explain: &explain_abort,
            has_done_enough: &has_dumped,
            ..Default::default()
        };
        let outcome = worker::isolate_watching(watch, || {
            let session = Session::open(&[&plan], &options, 0, &shortcuts)?;
            session.build(&plan, &options).map(drop)
        });
        let dumps = first_dumps(folder.path(), pass);
        let names = files::names_in(folder.path());
        let has_ended = names.iter().any(|it| it.contains("after_optimizations"));
        if dumps.is_none() {
            folder.check_is_complete()?;
            if !has_ended {
                outcome.map_err(|error| error.context(format!("up to the end of `{pass}`")))?;
            }
        }
        Ok(dumps)
    }
}

impl Catalog {
    /// Takes a log for each [`Partitioning`].
    fn of(compiler: String, mut logs: Vec<PassLog>) -> Result<Self> {
        let by_partitioning = Vec::from_iter(logs.iter().map(|log| log.names(false)));
        // Each pass goes after the one that it follows in the first log that has it.
        let mut passes: Vec<String> = Vec::new();
        for names in &by_partitioning {
            let mut next = 0;
            for name in names {
                match passes.iter().position(|known| known == name) {
                    Some(at) => next = next.max(at + 1),
                    None => {
                        passes.insert(next, name.clone());
                        next += 1;
                    }
                }
            }
        }
        let mut pipelines = Vec::from_iter(logs.iter().flat_map(|log| log.names(true)));
        pipelines.retain(|name| !passes.contains(name));
        logs.swap_remove(0).outcome?;
        Ok(Self {
            compiler,
            passes,
            by_partitioning,
            pipelines,
        })
    }

    fn check_runs_on(&self, program: &Program, pass: &str) -> Result<()> {
        let grid = program.signature.grid;
        let module = program.module()?;
        let uses_shardy = shardy::has_strings(&module) || shardy::is_beyond_gspmd(&module);
        let runs = |on: Partitioning| {
            self.by_partitioning[on as usize]
                .iter()
                .any(|it| it == pass)
        };
        let whole = "it takes a whole program with shardings, or with --partitions N";
        let (own, why, help) = match () {
            () if grid.partitions == 1 => (Partitioning::None, "has one partition", whole),
            () if grid.is_per_partition => (Partitioning::None, "is partitioned already", whole),
            () if uses_shardy => (
                Partitioning::Shardy,
                "is for Shardy",
                "xla:shardy-xla propagates its shardings",
            ),
            () => (
                Partitioning::Gspmd,
                "is for GSPMD",
                "use xla:sharding-propagation; for Shardy, give JAX's as_text(\"hlo\") or a dump",
            ),
        };
        if runs(own) {
            return Ok(());
        }
        let message = format!("XLA does not run `{pass}` on a module that {why}");
        Err(Error::input(message).with_help(help))
    }
}

/// The lists of passes and the dumps are how one pass is run.
fn refuse_flags_of_ours(given: &[XlaFlag]) -> Result<()> {
    let mut names = given.iter().map(|flag| flag.name.as_str());
    let taken = match names.find(|it| it.starts_with("xla_dump") || it.contains("hlo_passes")) {
        Some(name) => name,
        None if super::inherited_xla_flags().contains("hlo_passes") => {
            "a list of passes in XLA_FLAGS"
        }
        None => return Ok(()),
    };
    Err(
        Error::usage(format!("{taken} cannot be combined with a pass of XLA's"))
            .with_help("leave it out; --print-after-all shows the module after each pass"),
    )
}

/// A module whose compilation shows which passes there are.
fn sample(partitioning: Partitioning) -> Result<Program> {
    const TEXT: &str =
        "HloModule sample\nENTRY main {\n x = f32[2] parameter(0)\n ROOT y = f32[2] negate(x)\n}";
    let mut module = hlo::text::parse(TEXT)?;
    module.header.num_partitions = if partitioning == Partitioning::None {
        1
    } else {
        2
    };
    if partitioning == Partitioning::Shardy {
        let attributes = &mut module.header.frontend_attributes;
        attributes.insert("xla.sdy.meshes".into(), "{}".into());
    }
    Program::from_module(module)
}

/// The dumps before and after the first run of a pass, once both are whole. Their names are
/// `MODULE.STEP.PIPELINE.after_PASS.before_NEXT.hlo.pb`.
fn first_dumps(folder: &Path, pass: &str) -> Option<[Vec<u8>; 2]> {
    let plain = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "_");
    let mut names = files::names_in(folder);
    let is_between = |name: &str| name.contains(".after_") && name.contains(".before_");
    names.retain(|name| name.ends_with(".hlo.pb") && is_between(name));
    names.sort();
    let mark = plain(&format!(".after_{pass}."));
    let after = names.iter().position(|name| plain(name).contains(&mark))?;
    // A pass may run a pipeline of its own, whose dumps lie between the two.
    let pipeline = |index: usize| Some(names[index].split_once(".after_")?.0.rsplit_once('.')?.1);
    let before = (0..after).rfind(|&index| pipeline(index) == pipeline(after))?;
    let whole = |index: usize| {
        let bytes = std::fs::read(folder.join(&names[index])).ok()?;
        let is_whole = proto::wire::children(&bytes, 1).next().is_some();
        is_whole.then_some(bytes)
    };
    let after = whole(after)?;
    Some([whole(before)?, after])
}

/// A proto has no place for what XLA keeps in a module's configuration.
fn with_header_of(given: &Module, mut dumped: Module) -> Module {
    let (old, new) = (&given.header, &mut dumped.header);
    new.replica_count = old.replica_count;
    new.num_partitions = old.num_partitions;
    new.alias_passthrough_params = old.alias_passthrough_params;
    (new.allow_spmd_sharding_propagation_to_parameters)
        .clone_from(&old.allow_spmd_sharding_propagation_to_parameters);
    (new.allow_spmd_sharding_propagation_to_output)
        .clone_from(&old.allow_spmd_sharding_propagation_to_output);
    new.frontend_attributes.remove(CPU_COMPILER_MARK);
    if new.spmd_output_sharding.is_none() {
        new.spmd_output_sharding
            .clone_from(&old.spmd_output_sharding);
        new.spmd_parameter_shardings
            .clone_from(&old.spmd_parameter_shardings);
    }
    // Text has no place for it either, and the root's sharding then tells how results are split.
    if let Some(sharding) = new.spmd_output_sharding.clone() {
        let entry = dumped.entry_mut();
        let root = entry.root();
        entry[root].set(hlo::attr::SHARDING, sharding);
    }
    dumped.remove_opaque_fields(|field| !field.unknown);
    dumped.name.clone_from(&given.name);
    dumped
}

/// Compares how often each op occurs, since XLA spells and orders many things its own way.
fn refuse_change(given: &Module, arrived: &Module, pass: &str, compiler: &str) -> Result<()> {
    // For GSPMD, each edge of a `shard_map` is written anew, an array at a time.
    let has_edges = given.instructions().any(shardy::is_edge);
    let is_respelled = |opcode| {
        has_edges
            && matches!(
                opcode,
                Opcode::CustomCall | Opcode::Tuple | Opcode::GetTupleElement
            )
    };
    let mut counts: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    for (side, module) in [given, arrived].into_iter().enumerate() {
        for instruction in module.instructions().filter(|it| !is_respelled(it.opcode)) {
            counts.entry(instruction.opcode_name()).or_default()[side] += 1;
        }
    }
    let changes = counts.iter().filter(|(_, [old, new])| old != new);
    let changes = Vec::from_iter(changes.map(|(op, [old, new])| format!("{op} {old} to {new}")));
    if changes.is_empty() {
        return Ok(());
    }
    Err(Error::input(format!(
        "{compiler} changes the module before `{pass}` gets it: {}",
        changes.join(", ")
    ))
    .with_code("opt::changed_on_import")
    .with_help(format!(
        "put xla:{IMPORT} before it to accept that; jaxlib changes more than a plugin does"
    )))
}
