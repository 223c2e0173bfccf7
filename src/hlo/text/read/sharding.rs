//! Shardings, meshes and replica groups.

use super::cursor::{Cursor, error, quoted};
use crate::hlo::{
    Devices, DimensionSharding, Mesh, MeshAxis, Metadata, NamedSharding, Reduction, ReplicaGroups,
    ShardGroup, Sharding, ShardingKind, Subgroup, Tiling,
};
use crate::support::error::Result;

const SHARDING_WORDS: &[&str] = &[
    "replicated",
    "maximal",
    "manual",
    "unknown",
    "unreduced",
    "devices",
    "last_tile_dim_replicate",
    "last_tile_dims",
    "shard_as",
    "shard_like",
    "metadata",
];

impl Cursor<'_> {
    pub fn sharding(&mut self) -> Result<Sharding> {
        if self.probe(|cursor| cursor.eat(b'{') && matches!(cursor.peek(), b'{' | b'}')) {
            return Ok(ShardingKind::Tuple(self.list(b"{}", Self::leaf_sharding)?).into());
        }
        self.leaf_sharding()
    }

    fn leaf_sharding(&mut self) -> Result<Sharding> {
        let start = self.start();
        self.expect(b'{')?;
        let sharding = if self.at_mesh() {
            self.named_sharding()?
        } else {
            self.tiled_sharding(start)?
        };
        sharding
            .check()
            .map_err(|problem| error("sharding", start..self.at, problem.message()))?;
        Ok(sharding)
    }

    fn tiled_sharding(&mut self, start: usize) -> Result<Sharding> {
        let mut kinds = Vec::new();
        let mut subgroups = Vec::new();
        let mut metadata = Vec::new();
        let mut group = None;
        while !self.eat(b'}') {
            let word = self.word();
            if matches!(word, "device" | "devices" | "last_tile_dims" | "metadata") {
                self.expect(b'=')?;
            }
            match word {
                "replicated" => kinds.push(ShardingKind::Replicated),
                "manual" => kinds.push(ShardingKind::Manual),
                "unknown" => kinds.push(ShardingKind::Unknown),
                "unreduced" => kinds.push(ShardingKind::Unreduced),
                "maximal" => {}
                "device" => kinds.push(ShardingKind::Maximal(self.integer()?)),
                "devices" => {
                    let dimensions = self.integers(b"[]")?;
                    let devices = if self.eat_symbol("<=") {
                        self.iota()?
                    } else {
                        self.device_list()?
                    };
                    kinds.push(ShardingKind::Tiled(Tiling {
                        dimensions,
                        devices,
                        subgroups: Vec::new(),
                    }));
                }
                "last_tile_dim_replicate" => subgroups.push(Subgroup::Replicated),
                "last_tile_dims" => {
                    subgroups = self.list(b"{}", |cursor| {
                        cursor.choice(Subgroup::NAMES, Subgroup::from_name)
                    })?;
                }
                "shard_as" => group = Some(ShardGroup::As(self.integer()?)),
                "shard_like" => group = Some(ShardGroup::Like(self.integer()?)),
                "metadata" => metadata = self.metadata_list()?,
                "" => return Err(self.expected("`}` or more of the sharding")),
                _ => return Err(self.unknown_key(word, SHARDING_WORDS)),
            }
        }
        let Ok([mut kind]) = <[_; 1]>::try_from(kinds) else {
            let message = "a sharding is one of replicated, manual, unknown, unreduced, maximal \
                           device=N and devices=[...]";
            return Err(error("sharding", start..self.at, message));
        };
        if let ShardingKind::Tiled(tiling) = &mut kind {
            tiling.subgroups = subgroups;
        }
        Ok(Sharding {
            kind,
            metadata,
            group,
        })
    }

    fn metadata_list(&mut self) -> Result<Vec<Metadata>> {
        let is_list = self.probe(|cursor| cursor.eat(b'{') && cursor.peek() == b'{');
        if is_list {
            self.list(b"{}", Self::metadata)
        } else {
            Ok(vec![self.metadata()?])
        }
    }

    fn device_list(&mut self) -> Result<Devices> {
        let mut devices = vec![self.integer()?];
        while self.eat(b',') {
            devices.push(self.integer()?);
        }
        Ok(Devices::List(devices))
    }

    /// `[4,2]T(1,0)`
    fn iota(&mut self) -> Result<Devices> {
        let reshape = self.integers(b"[]")?;
        let transpose = if self.eat_word("T") {
            self.integers(b"()")?
        } else {
            (0..reshape.len() as i64).collect()
        };
        Ok(Devices::Iota { reshape, transpose })
    }

    fn at_mesh(&mut self) -> bool {
        matches!(
            self.probe(Self::word),
            "mesh" | "maximal_mesh" | "single_device"
        )
    }

    fn mesh(&mut self) -> Result<Mesh> {
        if matches!(self.word(), "maximal_mesh" | "single_device") {
            self.expect(b'[')?;
            self.expect_symbol("device_id")?;
            self.expect(b'=')?;
            let device = self.integer()?;
            self.expect(b']')?;
            return Ok(Mesh {
                axes: Vec::new(),
                devices: Some(Devices::List(vec![device])),
            });
        }
        let axes = self.list(b"[]", |cursor| {
            let name = cursor.string()?;
            cursor.expect(b'=')?;
            Ok((name, cursor.integer()?))
        })?;
        if !self.probe(|cursor| cursor.eat(b',') && cursor.eat_word("device_ids")) {
            return Ok(Mesh {
                axes,
                devices: None,
            });
        }
        self.eat(b',');
        self.key()?;
        let devices = self.in_parentheses(|cursor| {
            if cursor.peek() == b'[' {
                cursor.iota()
            } else {
                cursor.device_list()
            }
        })?;
        Ok(Mesh {
            axes,
            devices: Some(devices),
        })
    }

    fn mesh_axis(&mut self, mesh: &Mesh) -> Result<MeshAxis> {
        let start = self.start();
        let name = self.string()?;
        let index = mesh
            .axes
            .iter()
            .position(|(each, _)| *each == name)
            .or_else(|| name.parse().ok())
            .ok_or_else(|| {
                let unknown = error(
                    "sharding",
                    start..self.at,
                    format!("the mesh has no axis {}", quoted(&name)),
                );
                unknown.suggesting(&name, mesh.axes.iter().map(|(each, _)| each.as_str()))
            })?;
        let part = if self.eat(b':') {
            Some((self.in_parentheses(Self::integer)?, self.integer()?))
        } else {
            None
        };
        Ok(MeshAxis { index, part })
    }

    /// Without a list, all axes.
    fn mesh_axes(&mut self, mesh: &Mesh) -> Result<Vec<MeshAxis>> {
        if self.peek() == b'{' {
            self.list(b"{}", |cursor| cursor.mesh_axis(mesh))
        } else {
            Ok(mesh.all_axes())
        }
    }

    fn dimension_sharding(&mut self, mesh: &Mesh) -> Result<DimensionSharding> {
        let axes = self.list(b"{}", |cursor| {
            if cursor.eat(b'?') {
                Ok(None)
            } else {
                cursor.mesh_axis(mesh).map(Some)
            }
        })?;
        Ok(DimensionSharding {
            open: axes.contains(&None),
            axes: axes.into_iter().flatten().collect(),
        })
    }

    fn named_sharding(&mut self) -> Result<Sharding> {
        let mut named = NamedSharding::over(self.mesh()?);
        let mut metadata = Vec::new();
        while !self.eat(b'}') {
            self.eat(b',');
            if self.peek() == b'[' {
                named.dimensions =
                    self.list(b"[]", |cursor| cursor.dimension_sharding(&named.mesh))?;
                continue;
            }
            let word = self.word();
            let has_value = self.eat(b'=');
            match word {
                "replicated" if has_value => named.replicated = self.mesh_axes(&named.mesh)?,
                "replicated" => {}
                "manual" => named.manual = self.mesh_axes(&named.mesh)?,
                "unreduced" => {
                    if has_value && self.peek() != b'{' {
                        named.reduction = self.choice(Reduction::NAMES, Reduction::from_name)?;
                    }
                    named.unreduced = self.mesh_axes(&named.mesh)?;
                }
                "metadata" => metadata = self.metadata_list()?,
                _ => {
                    return Err(
                        self.unknown_key(word, &["replicated", "manual", "unreduced", "metadata"])
                    );
                }
            }
        }
        Ok(Sharding {
            kind: ShardingKind::Named(Box::new(named)),
            metadata,
            group: None,
        })
    }

    pub fn replica_groups(&mut self) -> Result<ReplicaGroups> {
        let start = self.start();
        let groups = if self.at_mesh() {
            let mesh = self.mesh()?;
            ReplicaGroups::Mesh {
                axes: self.list(b"{}", |cursor| cursor.mesh_axis(&mesh))?,
                mesh,
            }
        } else if self.byte(0) == b'[' {
            let &[groups, size] = &self.integers(b"[]")?[..] else {
                return Err(error(
                    "replica_groups",
                    start..self.at,
                    "expected [number of groups, size of each]",
                ));
            };
            self.expect_symbol("<=")?;
            ReplicaGroups::Iota {
                groups,
                size,
                devices: self.iota()?,
            }
        } else {
            ReplicaGroups::List(self.list(b"{}", |cursor| cursor.integers(b"{}"))?)
        };
        groups
            .check()
            .map_err(|problem| error("replica_groups", start..self.at, problem.message()))?;
        Ok(groups)
    }
}
