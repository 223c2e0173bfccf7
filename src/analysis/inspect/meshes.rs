//! The user's names for the axes of a mesh, and groups and shardings in terms of them.

use std::fmt;

use crate::hlo::{
    Devices, Instruction, Joined, Mesh, Module, ReplicaGroups, Sharding, ShardingKind, shardy,
};

/// Among a partitioned module's frontend attributes: the mesh, whose names XLA drops.
const MESH_MARK: &str = "xlatool_mesh";

/// The meshes that a module's shardings name. Partitioning leaves few, so a dump's first stage may
/// add its own.
pub fn meshes(module: &Module) -> Vec<Mesh> {
    let shardings = module.instructions().filter_map(Instruction::sharding);
    let named = shardings
        .flat_map(shardy::named_leaves)
        .map(|named| &named.mesh);
    let mut meshes: Vec<Mesh> = named
        .collect::<rustc_hash::FxHashSet<_>>()
        .into_iter()
        .cloned()
        .collect();
    meshes.sort_by(|a, b| a.axes.cmp(&b.axes));
    let passed =
        ["xla.sdy.meshes", MESH_MARK].map(|key| module.header.frontend_attributes.get(key));
    meshes.extend(
        passed
            .into_iter()
            .flatten()
            .flat_map(|text| meshes_in_text(text)),
    );
    meshes
}

/// From `#sdy.mesh<["x"=2, "y"=4]>`, and from StableHLO's `sdy.mesh @name = <["x"=2, "y"=4]>`.
pub fn meshes_in_text(text: &str) -> Vec<Mesh> {
    let axis = |axis: &str| {
        let (name, size) = axis.rsplit_once('=')?;
        Some((
            name.trim_matches([' ', '"', '\\']).to_owned(),
            size.parse().ok()?,
        ))
    };
    let mesh = |rest: &str| {
        let (axes, after) = rest.lines().next()?.split_once("<[")?.1.split_once(']')?;
        let axes = axes.split(',').map(axis).collect::<Option<_>>()?;
        after.starts_with('>').then_some(Mesh {
            axes,
            devices: None,
        })
    };
    text.split("sdy.mesh").skip(1).filter_map(mesh).collect()
}

/// Records the first of `meshes` that spans the module's partitions.
pub fn keep_mesh(module: &mut Module, meshes: &[Mesh]) {
    let header = &mut module.header;
    let spans = |mesh: &&Mesh| {
        mesh.devices.is_none()
            && mesh
                .device_count()
                .is_ok_and(|count| count == header.num_partitions)
    };
    if let Some(mesh) = meshes.iter().find(spans) {
        let axes = Vec::from_iter(
            mesh.axes
                .iter()
                .map(|(name, size)| format!("{name}={size}")),
        );
        let text = format!("sdy.mesh<[{}]>", Joined(&axes, ","));
        header
            .frontend_attributes
            .insert(MESH_MARK.to_owned(), text);
    }
}

/// The mesh's axes that each dimension of an array is split along, as in JAX's `PartitionSpec`.
#[derive(Clone, PartialEq)]
pub struct PartitionSpec(Vec<Vec<String>>);

impl PartitionSpec {
    /// `None` for a sharding that whole axes of the mesh cannot express.
    pub fn of(sharding: &Sharding, mesh: &Mesh) -> Option<Self> {
        const MOST_DEVICES: i64 = 1 << 14;
        let count = mesh.device_count().ok()?;
        if count > MOST_DEVICES
            || mesh.devices.is_some()
            || sharding.device_count().is_some_and(|own| own != count)
        {
            return None;
        }
        let tiling = match sharding.to_explicit().ok()?.kind {
            ShardingKind::Replicated => return Some(Self(Vec::new())),
            ShardingKind::Tiled(tiling) => tiling,
            _ => return None,
        };
        let Devices::List(devices) = &tiling.devices else {
            return None;
        };
        // One step along an axis leads from the first tile to another, which is a step along one dimension.
        let mut stride = count;
        let mut steps = Vec::new();
        for (name, size) in mesh.axes.iter().filter(|(_, size)| *size > 1) {
            stride /= size;
            steps.push((
                devices.iter().position(|&device| device == stride)? as i64,
                name,
                *size,
            ));
        }
        steps.sort();
        let mut stride = count;
        let mut dimensions = Vec::new();
        for &tiles in tiling.array_dimensions() {
            let (mut axes, end) = (Vec::new(), stride / tiles);
            while stride > end {
                let (step, name, size) = steps.pop()?;
                if step * size != stride || step < end {
                    return None;
                }
                stride = step;
                axes.push(name.clone());
            }
            dimensions.push(axes);
        }
        Some(Self(dimensions))
    }

    pub(super) fn splits_along(&self, axes: &[String]) -> bool {
        axes.iter()
            .all(|axis| self.0.iter().any(|own| own.contains(axis)))
    }

    pub(super) fn without(&self, axes: &[String]) -> Self {
        let mut rest = self.clone();
        rest.0
            .iter_mut()
            .for_each(|own| own.retain(|axis| !axes.contains(axis)));
        rest
    }

    pub(super) fn shards(&self, mesh: &Mesh) -> u64 {
        let used = mesh
            .axes
            .iter()
            .filter(|(name, _)| self.0.iter().any(|own| own.contains(name)));
        used.map(|&(_, size)| size as u64).product()
    }
}

impl fmt::Display for PartitionSpec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dimension = |axes: &Vec<String>| match &axes[..] {
            [] => "None".to_owned(),
            [only] => format!("'{only}'"),
            several => format!("('{}')", several.join("', '")),
        };
        write!(
            out,
            "P({})",
            Joined(&Vec::from_iter(self.0.iter().map(dimension)), ", ")
        )
    }
}

/// The user's meshes come first, since the partitioner calls its axes `axis_0` and so on.
pub(super) fn mesh_axes(
    instruction: &Instruction,
    group: &[i64],
    meshes: &[Mesh],
    devices: i64,
) -> Option<Vec<String>> {
    let own = match instruction.replica_groups() {
        Some(ReplicaGroups::Mesh { mesh, .. }) => Some(mesh),
        _ => None,
    };
    let mesh = meshes
        .iter()
        .chain(own)
        .find(|mesh| mesh.device_count().is_ok_and(|count| count == devices))?;
    let order = mesh
        .devices
        .as_ref()
        .map(|order| order.to_list())
        .transpose()
        .ok()?;
    let position = |device: &i64| match &order {
        Some(order) => order
            .iter()
            .position(|each| each == device)
            .map(|at| at as i64),
        None => Some(*device),
    };
    let positions: Vec<i64> = group.iter().map(position).collect::<Option<_>>()?;
    let mut stride = devices;
    let varies = |(name, size): &(String, i64)| {
        stride /= size;
        let mut coordinates = positions.iter().map(|position| position / stride % size);
        let differ = coordinates
            .next()
            .is_none_or(|first| coordinates.any(|other| other != first));
        (*size > 1 && differ).then(|| name.clone())
    };
    Some(mesh.axes.iter().filter_map(varies).collect())
}

#[test]
fn a_tiling_is_named_after_the_mesh() {
    let mesh = &meshes_in_text(r#"sdy.mesh @mesh = <["data"=4, "model"=2]> {}"#)[0];
    let spec = |text| PartitionSpec::of(&crate::hlo::text::parse_sharding(text).unwrap(), mesh);
    for (tiled, named) in [
        ("{devices=[4,1,2]<=[8]}", "P('data', None, 'model')"),
        ("{devices=[1,8]<=[4,2]T(1,0)}", "P(None, ('model', 'data'))"),
        (
            "{devices=[2,1,4]<=[4,2]T(1,0) last_tile_dim_replicate}",
            "P('model', None)",
        ),
        ("{replicated}", "P()"),
    ] {
        assert_eq!(spec(tiled).unwrap().to_string(), named);
    }
    assert!(spec("{devices=[2,4]<=[8]}").is_none());
}
