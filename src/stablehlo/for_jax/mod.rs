//! Wraps a module as a new JAX export, which takes its arrays in order and runs on any platform.
//!
//! The results' shardings stay in the module alone. An export that states them ties its results to
//! its own mesh, and JAX then refuses to combine them with the caller's arrays.

mod symbols;

use super::exported;
use super::sdy::mesh;
use super::tree::{MlirAttr, MlirModule, Op, TensorType, Type, element_type};
use super::{PORTABLE_VERSION, encode_portable, refine, signature};
use crate::hlo::{self, ElementType, Mesh, MeshAxis, NamedSharding, shardy};
use crate::support::error::{Error, Result};
use crate::support::flatbuffer::Node;

/// The versions of the container and of the module's calling convention, as JAX 0.12 writes them.
const SERIALIZATION: u32 = 13;
const CALLING_CONVENTION: u32 = 10;

/// The element types in the order of JAX's numbers. Number 22 is `float0`, which no module has.
const DTYPES: [&str; 27] = [
    "pred",
    "s8",
    "s16",
    "s32",
    "s64",
    "u8",
    "u16",
    "u32",
    "u64",
    "f16",
    "f32",
    "f64",
    "c64",
    "c128",
    "bf16",
    "s4",
    "u4",
    "f8e4m3b11fnuz",
    "f8e4m3fn",
    "f8e4m3fnuz",
    "f8e5m2",
    "f8e5m2fnuz",
    "",
    "f8e4m3",
    "f8e3m4",
    "f8e8m0fnu",
    "f4e2m1fn",
];

/// The devices that HLO spans. Its header need not state them.
pub(super) fn partitions(module: &hlo::Module) -> Result<i64> {
    let header = &module.header;
    if header.num_partitions > 1 && (header.is_scheduled || module.entry().name.contains("_spmd")) {
        return Err(Error::input(
            "the module is one partition's program, and JAX calls whole ones",
        )
        .with_help("export the module from before partitioning"));
    }
    let sharded = module.instructions();
    let counts = sharded.filter_map(|instruction| instruction.sharding()?.device_count());
    let counts = counts.chain(shardy::devices_in_strings(module));
    Ok(counts.fold(header.num_partitions, i64::max))
}

/// Whether the entry takes or gives a tuple.
pub(super) fn has_tuples(module: &MlirModule) -> Result<bool> {
    let types = [signature::parameters(module)?, signature::results(module)?].concat();
    Ok(types.iter().any(|ty| matches!(ty, Type::Tuple(_))))
}

pub(super) fn wrap(mut module: MlirModule) -> Result<Vec<u8>> {
    refuse_hidden_arguments(&module)?;
    refuse_callbacks(&module)?;
    let parameters = tensors(signature::parameters(&module)?, "parameter")?;
    let results = tensors(signature::results(&module)?, "result")?;
    if parameters.len() > usize::from(u16::MAX) {
        return Err(Error::input("a JAX export takes at most 65,535 arrays"));
    }
    let sizes = symbols::sizes(&module, &parameters, &results)?;
    let avals = parameters.iter().chain(&results).zip(sizes);
    let avals = avals.map(|(ty, sizes)| aval(ty, &sizes));
    let shardings = Shardings::of_parameters(&module, parameters.len())?;
    let name = module.attrs.text("sym_name").unwrap_or("main");
    let name = Node::text(name.strip_prefix("jit_").unwrap_or(name));
    let devices = module.attrs.int("mhlo.num_partitions").unwrap_or(1);
    let is_symbolic = refine::is_needed(&module);
    name_entry_main(&mut module)?;

    let (taken, given) = (parameters.len() as u32, results.len() as u32);
    let table = Node::Table(vec![
        (exported::VERSION, Node::Scalar(SERIALIZATION)),
        (exported::FUNCTION_NAME, name),
        (exported::IN_TREE, arguments_tree(taken)),
        (
            exported::OUT_TREE,
            if given == 1 {
                leaf()
            } else {
                flat_tuple(given)
            },
        ),
        (exported::PLATFORMS, Node::List(vec![Node::text("cpu")])),
        // A check with no fields is that of the platform.
        (exported::DISABLED_CHECKS, Node::List(vec![leaf()])),
        (
            exported::CALLING_CONVENTION,
            Node::Scalar(CALLING_CONVENTION),
        ),
        (
            exported::KEPT_ARGUMENTS,
            Node::Numbers(2, (0..taken).collect()),
        ),
        (
            exported::USES_GLOBAL_CONSTANTS,
            Node::Scalar(is_symbolic.into()),
        ),
        (exported::DEVICE_COUNT, Node::Scalar(devices as u32)),
        (exported::AVALS, Node::List(avals.collect::<Result<_>>()?)),
        (
            exported::MESHES,
            Node::List(shardings.meshes.iter().map(mesh_node).collect()),
        ),
        (exported::NAMED_SHARDINGS, Node::List(shardings.named)),
        (
            exported::IN_AVAL_INDICES,
            Node::Numbers(4, (0..taken).collect()),
        ),
        (
            exported::OUT_AVAL_INDICES,
            Node::Numbers(4, (taken..taken + given).collect()),
        ),
        (
            exported::IN_SHARDING_INDICES,
            Node::Numbers(4, shardings.numbers),
        ),
        (
            exported::OUT_SHARDING_INDICES,
            Node::Numbers(4, vec![0; results.len()]),
        ),
        (
            exported::MODULE,
            Node::Bytes(encode_portable(module, PORTABLE_VERSION)?),
        ),
    ]);
    table
        .encode()
        .ok_or_else(|| Error::input("a JAX export cannot exceed 2 GiB"))
}

fn refuse_hidden_arguments(module: &MlirModule) -> Result<()> {
    if module.attrs.int("mhlo.num_replicas").unwrap_or(1) > 1 {
        return Err(
            Error::input("the module has several replicas, and a JAX export has one")
                .with_help("write it with shardings or `jax.shard_map`"),
        );
    }
    if refine::is_platform_index(module.entry()?, 0) {
        return Err(
            Error::input("the module is for several platforms, and does not name them")
                .with_help("give the export that it came from"),
        );
    }
    Ok(())
}

/// A callback is an index into the process that made the module, and JAX crashes on reaching it.
fn refuse_callbacks(module: &MlirModule) -> Result<()> {
    let mut found = None;
    for function in &module.ops {
        function.walk(&mut |op| {
            let target = op.attrs.text("call_target_name").unwrap_or_default();
            if crate::hlo::PYTHON_CALLBACKS.contains(&target) {
                found = Some(target);
            }
        });
    }
    match found {
        Some(target) => Err(Error::input(
            "the module has a Python callback, which an export cannot hold",
        )
        .with_help(format!(
            "remove it from the program, or replace it with zeros: opt --passes \
             stub-custom-calls={target}"
        ))),
        None => Ok(()),
    }
}

fn tensors(types: Vec<Type>, role: &str) -> Result<Vec<TensorType>> {
    let tensor = |(index, ty): (usize, Type)| match ty {
        Type::Tensor(tensor) if tensor.bounds.is_empty() => Ok(tensor),
        other => Err(Error::input(format!(
            "{role} {index} is {other}, which no array of JAX's stands for"
        ))),
    };
    types.into_iter().enumerate().map(tensor).collect()
}

fn name_entry_main(module: &mut MlirModule) -> Result<()> {
    let symbol = module.entry()?.symbol().to_owned();
    let is_entry = |op: &&mut Op| op.name == "func.func" && op.symbol() == symbol;
    if let Some(entry) = module.ops.iter_mut().find(is_entry) {
        entry.attrs.set("sym_name", MlirAttr::string("main"));
        entry
            .attrs
            .set("sym_visibility", MlirAttr::string("public"));
    }
    Ok(())
}

fn aval(ty: &TensorType, sizes: &[String]) -> Result<Node> {
    const SHAPE: usize = 1;
    const DTYPE: usize = 2;
    let name = element_type(&ty.element).map(ElementType::name);
    let Some(number) = DTYPES.iter().position(|&dtype| Some(dtype) == name) else {
        let element = &ty.element;
        return Err(Error::input(format!(
            "a JAX export cannot take or give an array of {element}"
        )));
    };
    Ok(Node::Table(vec![
        (SHAPE, texts(sizes)),
        (DTYPE, Node::Scalar(number as u32)),
    ]))
}

fn texts<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> Node {
    Node::List(
        items
            .into_iter()
            .map(|it| Node::text(it.as_ref()))
            .collect(),
    )
}

fn leaf() -> Node {
    Node::Table(Vec::new())
}

fn tree(kind: u32, children: Vec<Node>) -> Node {
    Node::Table(vec![(0, Node::Scalar(kind)), (1, Node::List(children))])
}

const TUPLE: u32 = 2;

fn flat_tuple(count: u32) -> Node {
    tree(TUPLE, (0..count).map(|_| leaf()).collect())
}

/// `(args, kwargs)`
fn arguments_tree(count: u32) -> Node {
    const DICT: u32 = 4;
    tree(TUPLE, vec![flat_tuple(count), tree(DICT, Vec::new())])
}

#[derive(Default)]
struct Shardings {
    meshes: Vec<Mesh>,
    named: Vec<Node>,
    /// For each parameter, its place in `named` from 1, or 0.
    numbers: Vec<u32>,
}

impl Shardings {
    /// Those that a `PartitionSpec` can state.
    fn of_parameters(module: &MlirModule, count: usize) -> Result<Self> {
        const SPEC: usize = 1;
        const MESH_INDEX: usize = 3;
        let entry = module.entry()?;
        let mut all = Self::default();
        for index in 0..count {
            let attrs = entry.attrs_of("arg_attrs", index);
            let text = attrs.and_then(|attrs| attrs.text("sdy.sharding"));
            let read = |text| mesh::parse_sharding(text, |name| mesh::find(module, name));
            let Some(sharding) = text.and_then(read).filter(fits_partition_spec) else {
                all.numbers.push(0);
                continue;
            };
            let known = all.meshes.iter().position(|mesh| *mesh == sharding.mesh);
            let mesh_index = known.unwrap_or_else(|| {
                all.meshes.push(sharding.mesh.clone());
                all.meshes.len() - 1
            });
            let name = |axis: &MeshAxis| &sharding.mesh.axes[axis.index].0;
            let dimensions = sharding.dimensions.iter();
            let partitions =
                dimensions.map(|it| Node::Table(vec![(0, texts(it.axes.iter().map(name)))]));
            all.named.push(Node::Table(vec![
                (
                    SPEC,
                    Node::Table(vec![(0, Node::List(partitions.collect()))]),
                ),
                (MESH_INDEX, Node::Scalar(mesh_index as u32)),
            ]));
            all.numbers.push(all.named.len() as u32);
        }
        Ok(all)
    }
}

fn fits_partition_spec(sharding: &NamedSharding) -> bool {
    let mut dimensions = sharding.dimensions.iter();
    !sharding.mesh.axes.is_empty()
        && sharding.mesh.devices.is_none()
        && sharding.unreduced.is_empty()
        && dimensions.all(|it| !it.open && it.axes.iter().all(|axis| axis.part.is_none()))
}

fn mesh_node(mesh: &Mesh) -> Node {
    const AUTO: u32 = 1;
    let sizes = mesh.axes.iter().map(|&(_, size)| size as u32);
    Node::Table(vec![
        (0, Node::Numbers(4, sizes.collect())),
        (1, texts(mesh.axes.iter().map(|(name, _)| name))),
        (2, Node::Numbers(1, vec![AUTO; mesh.axes.len()])),
    ])
}
