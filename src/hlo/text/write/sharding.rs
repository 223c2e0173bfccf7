//! Shardings, meshes and replica groups.

use std::fmt::{self, Display, Formatter, Write};

use crate::hlo::{
    Devices, Joined, Mesh, MeshAxis, NamedSharding, Reduction, ReplicaGroups, ShardGroup, Sharding,
    ShardingKind, Subgroup,
};

/// `{:#}` adds metadata.
impl Display for Sharding {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_char('{')?;
        match &self.kind {
            ShardingKind::Replicated => out.write_str("replicated")?,
            ShardingKind::Manual => out.write_str("manual")?,
            ShardingKind::Unknown => out.write_str("unknown")?,
            ShardingKind::Unreduced => out.write_str("unreduced")?,
            ShardingKind::Maximal(device) => write!(out, "maximal device={device}")?,
            ShardingKind::Named(named) => write!(out, "{named}")?,
            ShardingKind::Tuple(leaves) => {
                Joined(leaves, ", ").fmt(out)?;
                return out.write_char('}');
            }
            ShardingKind::Tiled(tiling) => {
                let link = if matches!(tiling.devices, Devices::Iota { .. }) {
                    "<="
                } else {
                    ""
                };
                write!(
                    out,
                    "devices=[{}]{link}{}",
                    Joined(&tiling.dimensions, ","),
                    tiling.devices
                )?;
                match &tiling.subgroups[..] {
                    [] => {}
                    [Subgroup::Replicated] => out.write_str(" last_tile_dim_replicate")?,
                    subgroups => write!(out, " last_tile_dims={{{}}}", Joined(subgroups, ", "))?,
                }
            }
        }
        let is_named = matches!(self.kind, ShardingKind::Named(_));
        match self.group {
            _ if is_named => {}
            Some(ShardGroup::As(id)) => write!(out, " shard_as {id}")?,
            Some(ShardGroup::Like(id)) => write!(out, " shard_like {id}")?,
            None => {}
        }
        let comma = if is_named { "," } else { "" };
        match &self.metadata[..] {
            [one] if out.alternate() => write!(out, "{comma} metadata={one}")?,
            many @ [_, _, ..] if out.alternate() => {
                write!(out, "{comma} metadata={{{}}}", Joined(many, ", "))?
            }
            _ => {}
        }
        out.write_char('}')
    }
}

impl Display for Devices {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(devices) => Joined(devices, ",").fmt(out),
            Self::Iota { reshape, .. } if reshape.len() < 2 => {
                write!(out, "[{}]", Joined(reshape, ","))
            }
            Self::Iota { reshape, transpose } => write!(
                out,
                "[{}]T({})",
                Joined(reshape, ","),
                Joined(transpose, ",")
            ),
        }
    }
}

fn axis_name(name: &str) -> String {
    format!("'{}'", name.replace('\\', "\\\\").replace('\'', "\\'"))
}

impl Display for Mesh {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if let Some(device) = self.only_device() {
            return write!(out, "maximal_mesh[device_id={device}]");
        }
        let axes: Vec<_> = self
            .axes
            .iter()
            .map(|(name, size)| format!("{}={size}", axis_name(name)))
            .collect();
        write!(out, "mesh[{}]", axes.join(","))?;
        self.devices
            .as_ref()
            .map_or(Ok(()), |devices| write!(out, ", device_ids=({devices})"))
    }
}

fn axis_names(mesh: &Mesh, axes: &[MeshAxis]) -> Vec<String> {
    let spell = |axis: &MeshAxis| {
        let name = mesh
            .axes
            .get(axis.index)
            .map_or_else(|| format!("'{}'", axis.index), |(name, _)| axis_name(name));
        axis.part.map_or_else(
            || name.clone(),
            |(before, size)| format!("{name}:({before}){size}"),
        )
    };
    axes.iter().map(spell).collect()
}

impl Display for NamedSharding {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mesh = &self.mesh;
        write!(out, "{mesh}")?;
        if mesh.only_device().is_some() {
            return Ok(());
        }
        let reduction = if self.reduction == Reduction::Sum {
            ""
        } else {
            self.reduction.name()
        };
        let lists = [
            ("replicated=", "", &self.replicated),
            ("unreduced=", reduction, &self.unreduced),
            ("manual=", "", &self.manual),
        ];
        if self.dimensions.is_empty() && lists.iter().all(|(.., axes)| axes.is_empty()) {
            return out.write_str(", replicated");
        }
        let dimensions = self.dimensions.iter().map(|dimension| {
            let mut names = axis_names(mesh, &dimension.axes);
            names.extend(dimension.open.then(|| "?".to_owned()));
            format!("{{{}}}", names.join(", "))
        });
        write!(out, ", [{}]", dimensions.collect::<Vec<_>>().join(", "))?;
        (lists.into_iter().filter(|(.., axes)| !axes.is_empty())).try_for_each(
            |(key, reduction, axes)| {
                write!(
                    out,
                    ", {key}{reduction}{{{}}}",
                    axis_names(mesh, axes).join(", ")
                )
            },
        )
    }
}

impl Display for ReplicaGroups {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(groups) => {
                let groups: Vec<_> = groups
                    .iter()
                    .map(|group| format!("{{{}}}", Joined(group, ",")))
                    .collect();
                write!(out, "{{{}}}", groups.join(","))
            }
            Self::Iota {
                groups,
                size,
                devices,
            } => write!(out, "[{groups},{size}]<={devices}"),
            Self::Mesh { mesh, axes } => {
                write!(out, "{mesh} {{{}}}", axis_names(mesh, axes).join(","))
            }
        }
    }
}
