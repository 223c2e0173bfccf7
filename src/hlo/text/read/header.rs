//! The `HloModule` line.

use super::cursor::{Cursor, error};
use super::read_module;
use crate::hlo::{Alias, AliasKind, Header, Recovery};
use crate::support::error::Result;

/// A module in a string may hold another, and each level copies all the text below it.
const MODULE_NESTING_COST: usize = 30;

impl Cursor<'_> {
    /// The attributes after the module's name.
    pub fn header(&mut self) -> Result<Header> {
        let mut header = Header::default();
        while self.eat(b',') {
            let start = self.start();
            let key = self.key()?;
            match key {
                "is_scheduled" => header.is_scheduled = self.boolean()?,
                "replica_count" => header.replica_count = self.integer()?,
                "num_partitions" => header.num_partitions = self.integer()?,
                "entry_computation_layout" => header.entry_layout = Some(self.entry_layout()?),
                "input_output_alias" => header.aliases = self.list(b"{}", Self::alias)?,
                "buffer_donor" => header.donors = self.list(b"{}", Self::donor)?,
                "alias_passthrough_params" => header.alias_passthrough_params = self.boolean()?,
                "allow_spmd_sharding_propagation_to_parameters" => {
                    header.allow_spmd_sharding_propagation_to_parameters = self.booleans()?;
                }
                "allow_spmd_sharding_propagation_to_output" => {
                    header.allow_spmd_sharding_propagation_to_output = self.booleans()?;
                }
                "frontend_attributes" => header.frontend_attributes = self.frontend_attributes()?,
                "backend_config" => header.backend_config = self.dictionary_or_string()?,
                "origin_recovery_table" => header.recoveries = self.recoveries()?,
                "debug_attributes" => header.debug_logs = self.list(b"{}", Self::debug_logs)?,
                _ => header.unknown_attributes.push(self.unknown_attribute(key)?),
            }
            header.spans.push((key.to_owned(), start..self.at));
        }
        Ok(header)
    }

    fn alias(&mut self) -> Result<Alias> {
        let output_index = self.integers(b"{}")?;
        self.expect(b':')?;
        let (parameter, parameter_index) = self.indexed_operand()?;
        let kind = if self.eat(b',') {
            self.choice(AliasKind::NAMES, AliasKind::from_name)?
        } else {
            AliasKind::May
        };
        self.expect(b')')?;
        Ok(Alias {
            output_index,
            parameter,
            parameter_index,
            kind,
        })
    }

    fn donor(&mut self) -> Result<(i64, Vec<i64>)> {
        let donor = self.indexed_operand()?;
        self.expect(b')')?;
        Ok(donor)
    }

    fn recoveries(&mut self) -> Result<Vec<Recovery>> {
        let mut recoveries = Vec::new();
        self.expect(b'{')?;
        while !self.eat(b'}') {
            let old = self.original_array()?;
            self.expect(b':')?;
            let mut recovery = Recovery {
                old,
                new: self.original_array()?,
                module: None,
            };
            if self.eat(b',') {
                let start = self.start();
                let text = self.string()?;
                let inner = Cursor {
                    depth: self.depth + MODULE_NESTING_COST,
                    ..Cursor::new(&text)
                };
                let (module, errors) = self.nested(|_| Ok(read_module(inner)))?;
                if let Some(first) = errors.first() {
                    return Err(error(
                        "syntax",
                        start..self.at,
                        format!("in this recovery module: {}", first.message()),
                    ));
                }
                recovery.module = module;
            }
            recoveries.push(recovery);
        }
        Ok(recoveries)
    }
}
