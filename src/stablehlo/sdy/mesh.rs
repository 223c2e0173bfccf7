//! Shardy's meshes and shardings, and StableHLO's groups over a mesh, as HLO's and back.

use crate::hlo::{
    Devices, DimensionSharding, Mesh, MeshAxis, NamedSharding, Reduction, ReplicaGroups,
};
use crate::stablehlo::syntax::{self, Cursor, join};
use crate::stablehlo::tree::{MlirAttr, MlirAttrs, MlirModule, Op};
use crate::support::error::Result;

/// Replica groups that are given as axes of a mesh.
pub const GROUPS: &str = "#stablehlo.replica_group_mesh_axes";

/// The inside of the first `<...>`, which skips an attribute's name.
fn body(text: &str) -> Option<&str> {
    Cursor::new(text, text.find('<')?).group('<')
}

/// Reads `<["x"=2, "y"=2], device_ids=[...]>`.
pub fn parse_mesh(text: &str) -> Option<Mesh> {
    let mut cursor = Cursor::new(body(text)?, 0);
    let axis = |(name, size): (&str, &str)| Some((syntax::unquote_text(name), size.parse().ok()?));
    let axes = syntax::entries(cursor.group('[')?)
        .into_iter()
        .map(axis)
        .collect::<Option<_>>()?;
    let listed = cursor.eat(",") && cursor.eat("device_ids") && cursor.eat("=");
    let devices = if listed {
        Some(Devices::List(MlirAttr::parse(cursor.item()?).as_ints()?))
    } else {
        None
    };
    Some(Mesh { axes, devices })
}

/// The mesh that a module defines as `name`.
pub fn find(module: &MlirModule, name: &str) -> Option<Mesh> {
    parse_mesh(
        module
            .ops
            .iter()
            .find(|op| op.name == "sdy.mesh" && op.symbol() == name)?
            .attrs
            .text("mesh")?,
    )
}

/// The axes along which a `sdy.manual_computation` is manual.
pub fn manual_axes(mesh: &Mesh, op: &Op) -> Option<Vec<MeshAxis>> {
    let text = op.attrs.text("manual_axes")?;
    parse_axes(mesh, Cursor::new(text, text.find('{')?).group('{')?)
}

/// Reads the fields of `#stablehlo.mesh`.
fn record_mesh(fields: &MlirAttrs) -> Option<Mesh> {
    let axis = |axis: &MlirAttr| {
        Some((
            axis.fields()?.text("name")?.to_owned(),
            axis.fields()?.int("size")?,
        ))
    };
    let devices = match fields.get("device_ids") {
        Some(MlirAttr::Raw(dense)) => Some(Devices::List(MlirAttr::parse(body(dense)?).as_ints()?)),
        Some(ids) => Some(Devices::List(ids.as_ints()?)),
        None => None,
    };
    Some(Mesh {
        axes: fields
            .items("axes")
            .iter()
            .map(axis)
            .collect::<Option<_>>()?,
        devices,
    })
}

/// `part` is empty, or `(pre_size)size`.
fn axis(mesh: &Mesh, name: &str, part: &str) -> Option<MeshAxis> {
    let part = match part
        .split_once('(')
        .and_then(|(_, part)| part.split_once(')'))
    {
        Some((pre_size, size)) => Some((pre_size.trim().parse().ok()?, size.trim().parse().ok()?)),
        None => None,
    };
    Some(MeshAxis {
        index: mesh.axes.iter().position(|(other, _)| other == name)?,
        part,
    })
}

/// Reads `"x", "y":(1)2, ?`, without the `?`.
fn parse_axes(mesh: &Mesh, list: &str) -> Option<Vec<MeshAxis>> {
    let read = |text| {
        let mut cursor = Cursor::new(text, 0);
        axis(mesh, &syntax::unquote_text(cursor.item()?), cursor.rest())
    };
    syntax::split(list)
        .into_iter()
        .filter(|text| *text != "?")
        .map(read)
        .collect()
}

/// Reads `<@mesh, [{"x"}, {?}], replicated={"y"}>`; `find` gives a mesh by its symbol.
pub fn parse_sharding(text: &str, find: impl Fn(&str) -> Option<Mesh>) -> Option<NamedSharding> {
    let parts = syntax::split(body(text)?);
    let [mesh, dimensions, sets @ ..] = parts.as_slice() else {
        return None;
    };
    let mesh = mesh.strip_prefix('@').map_or_else(
        || parse_mesh(mesh),
        |name| find(&syntax::unquote_text(name)),
    )?;
    let mut sharding = NamedSharding::over(mesh);
    for dimension in syntax::split(Cursor::new(dimensions, 0).group('[')?) {
        let axes = Cursor::new(dimension, 0).group('{')?;
        sharding.dimensions.push(DimensionSharding {
            axes: parse_axes(&sharding.mesh, axes)?,
            open: axes.ends_with('?'),
        });
    }
    for set in sets {
        let (name, value) = set.split_once('=')?;
        let (reduction, axes) = value.split_at(value.find('{')?);
        let axes = parse_axes(&sharding.mesh, Cursor::new(axes, 0).group('{')?)?;
        match name.trim() {
            "replicated" => sharding.replicated = axes,
            "unreduced" => sharding.unreduced = axes,
            _ => return None,
        }
        sharding.reduction = Reduction::from_name(reduction.trim()).unwrap_or(sharding.reduction);
    }
    Some(sharding)
}

/// The shardings in `#sdy.sharding_per_value<[...]>`.
pub fn per_value(text: &str) -> Option<Vec<&str>> {
    Some(syntax::split(Cursor::new(body(text)?, 0).group('[')?))
}

/// Spells out replica groups of either kind; `find_mesh` gives a mesh by its symbol.
pub fn read_groups(
    attr: &MlirAttr,
    find_mesh: impl Fn(&str) -> Option<Mesh>,
) -> Option<Vec<Vec<i64>>> {
    let MlirAttr::Dense(table) = attr else {
        return groups_over_mesh(attr.fields()?, find_mesh);
    };
    // Short rows are padded with -1.
    let rows = table.ints()?;
    let rows = rows.chunks((*table.ty.dims.last()?).max(1) as usize);
    Some(
        rows.map(|row| row.iter().copied().filter(|&device| device >= 0).collect())
            .collect(),
    )
}

fn groups_over_mesh(
    fields: &MlirAttrs,
    find: impl Fn(&str) -> Option<Mesh>,
) -> Option<Vec<Vec<i64>>> {
    let mesh = match fields.get("mesh")? {
        MlirAttr::Record(_, mesh) => record_mesh(mesh)?,
        MlirAttr::Raw(inline) => parse_mesh(inline)?,
        name => find(name.as_text()?)?,
    };
    let read = |reference: &MlirAttr| {
        let fields = reference.fields()?;
        axis(
            &mesh,
            fields.text("name")?,
            fields.text("sub_axis_info").unwrap_or_default(),
        )
    };
    let axes = fields
        .items("axes")
        .iter()
        .map(read)
        .collect::<Option<_>>()?;
    ReplicaGroups::Mesh { mesh, axes }.to_lists().ok()
}

pub fn mesh_text(mesh: &Mesh) -> Result<String> {
    let axes = join(
        mesh.axes
            .iter()
            .map(|(name, size)| format!("{}={size}", syntax::quote(name))),
    );
    let devices = mesh.devices.as_ref().map(Devices::to_list).transpose()?;
    // Shardy refuses a list that only counts up.
    let devices = devices.filter(|devices| mesh.axes.is_empty() || !devices.is_sorted());
    let devices = devices.map_or(String::new(), |devices| {
        format!(", device_ids=[{}]", join(devices))
    });
    Ok(format!("#sdy.mesh<[{axes}]{devices}>"))
}

/// Writes `"x", "y":(1)2`.
pub fn axes_text(mesh: &Mesh, axes: &[MeshAxis]) -> String {
    join(axes.iter().map(|axis| {
        let part = axis
            .part
            .map_or(String::new(), |(before, size)| format!(":({before}){size}"));
        syntax::quote(&mesh.axes[axis.index].0) + &part
    }))
}

/// The reverse of [`parse_sharding`], for an array of `rank` dimensions.
pub fn sharding_text(sharding: &NamedSharding, mesh_name: &str, rank: usize) -> String {
    let mesh = &sharding.mesh;
    let dimension = |axis: usize| {
        let split = sharding.dimensions.get(axis).cloned().unwrap_or_default();
        let parts = [
            axes_text(mesh, &split.axes),
            if split.open { "?" } else { "" }.to_owned(),
        ];
        format!("{{{}}}", join(parts.iter().filter(|part| !part.is_empty())))
    };
    let rank = if mesh.only_device().is_some() {
        0
    } else {
        rank
    };
    let mut text = format!("<@{mesh_name}, [{}]", join((0..rank).map(dimension)));
    let reduction = if sharding.reduction == Reduction::Sum {
        ""
    } else {
        sharding.reduction.name()
    };
    for (name, prefix, axes) in [
        ("replicated", "", &sharding.replicated),
        ("unreduced", reduction, &sharding.unreduced),
    ] {
        if !axes.is_empty() {
            text += &format!(", {name}={prefix}{{{}}}", axes_text(mesh, axes));
        }
    }
    text + ">"
}
