//! Turns JSON into a [`Module`]. Instructions and computations may be listed in any order.

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::schema::{self, Bytes, VERSION};
use crate::hlo::*;
use crate::support::error::{Error, Result, clip};

const CODE: &str = "json::invalid";
/// As in text: the bytes of constants whose elements are not listed one by one.
const MOST_UNLISTED_BYTES: u64 = 256 << 20;

pub fn from_json(text: &str) -> Result<Module> {
    let mut stored: schema::Module = serde_json::from_str(text).map_err(|it| syntax(text, &it))?;
    check_version(stored.version)?;
    let computations = std::mem::take(&mut stored.computations);
    let mut reader = Reader {
        computations: Names::of("computation", computations.iter().map(|it| &*it.name))?,
        shapes: FxHashMap::default(),
        // A listed element takes at least two characters, and at most sixteen bytes.
        constant_budget: MOST_UNLISTED_BYTES + 8 * text.len() as u64,
    };
    let mut module = Module::new(stored.name.clone());
    for each in &computations {
        let within = |error: Error| error.context(format!("computation `{}`", each.name));
        module.add(reader.computation(each).map_err(within)?);
    }
    let entry = reader.computations.find(&stored.entry);
    module.set_entry(CompId(entry.map_err(|error| error.context("`entry`"))?));
    refuse_recursion(&module)?;
    module.header = header(stored, module.entry().signature())?;
    Ok(module)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::input(message).with_code(CODE)
}

fn check_version(version: u32) -> Result<()> {
    if (1..=VERSION).contains(&version) {
        return Ok(());
    }
    Err(invalid(format!(
        "this JSON has version {version}, and this xlatool reads versions 1 to {VERSION}"
    ))
    .with_help("use the xlatool that wrote it"))
}

fn syntax(text: &str, error: &serde_json::Error) -> Error {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    // A later version may have keys that are unknown here.
    if let Ok(Versioned { version }) = serde_json::from_str(text)
        && let Err(newer) = check_version(version)
    {
        return newer;
    }
    let lines = text.split_inclusive('\n');
    let line_start: usize = lines
        .take(error.line().saturating_sub(1))
        .map(str::len)
        .sum();
    let end = text.ceil_char_boundary(line_start + error.column());
    invalid(format!("this is not a module's JSON: {error}"))
        .with_label(text.floor_char_boundary(end.saturating_sub(1))..end, "")
        .with_help("`xlatool parse --to json` shows the form")
}

fn header(stored: schema::Module, own: Signature) -> Result<Header> {
    let keyed = |key: &'static str| move |error| unplaced(&error).context(format!("`{key}`"));
    let alias = |alias: schema::Alias| {
        let unknown = || invalid(format!("`{}` is no kind of alias", alias.kind));
        Ok(Alias {
            kind: AliasKind::from_name(&alias.kind).ok_or_else(unknown)?,
            output_index: alias.output_index,
            parameter: alias.parameter,
            parameter_index: alias.parameter_index,
        })
    };
    let mut signature = own.clone();
    if let Some(parameters) = &stored.parameters {
        let shapes = parameters.iter().map(|shape| text::parse_shape(shape));
        signature.parameters = shapes.collect::<Result<_>>().map_err(keyed("parameters"))?;
    }
    if let Some(result) = &stored.result {
        signature.result = text::parse_shape(result).map_err(keyed("result"))?;
    }
    let tables = text::parse_header(&stored.debug_tables).map_err(keyed("debug_tables"))?;
    let shardings = stored.spmd_parameter_shardings.iter();
    let donors = stored.buffer_donor.into_iter();
    let aliases = stored.input_output_alias.into_iter().map(alias);
    Ok(Header {
        is_scheduled: stored.is_scheduled,
        replica_count: stored.replica_count.unwrap_or(1),
        num_partitions: stored.num_partitions.unwrap_or(1),
        entry_layout: (stored.has_entry_layout || signature != own).then_some(signature),
        aliases: aliases.collect::<Result<_>>()?,
        donors: donors
            .map(|it| (it.parameter, it.parameter_index))
            .collect(),
        alias_passthrough_params: stored.alias_passthrough_params,
        allow_spmd_sharding_propagation_to_parameters: stored
            .allow_spmd_sharding_propagation_to_parameters,
        allow_spmd_sharding_propagation_to_output: stored.allow_spmd_sharding_propagation_to_output,
        frontend_attributes: stored.frontend_attributes,
        backend_config: stored.backend_config.0,
        spmd_parameter_shardings: shardings
            .map(|each| text::parse_sharding(each))
            .collect::<Result<_>>()
            .map_err(keyed("spmd_parameter_shardings"))?,
        spmd_output_sharding: (stored.spmd_output_sharding.as_deref())
            .map(text::parse_sharding)
            .transpose()
            .map_err(keyed("spmd_output_sharding"))?,
        stack_frames: stored.stack_frames,
        recoveries: tables.recoveries,
        debug_logs: tables.debug_logs,
        unknown_attributes: unknown_attributes(&stored.unknown)?,
        opaque_fields: stored.proto_fields,
        spans: Vec::new(),
    })
}

/// The labels of an error in a string of HLO text do not point into the JSON.
fn unplaced(error: &Error) -> Error {
    let plain = invalid(error.message());
    match error.help() {
        Some(help) => plain.with_help(help),
        None => plain,
    }
}

/// The position of each name in its list, which is its id.
struct Names<'s> {
    kind: &'static str,
    positions: FxHashMap<&'s str, u32>,
}

impl<'s> Names<'s> {
    fn of(kind: &'static str, names: impl Iterator<Item = &'s str>) -> Result<Self> {
        let mut positions = FxHashMap::default();
        for (position, name) in (0..).zip(names) {
            if positions.insert(name, position).is_some() {
                return Err(invalid(format!("two {kind}s are named `{name}`")));
            }
        }
        Ok(Self { kind, positions })
    }

    fn find(&self, name: &str) -> Result<u32> {
        self.positions.get(name).copied().ok_or_else(|| {
            invalid(format!("there is no {} named `{name}`", self.kind))
                .suggesting(name, self.positions.keys().copied())
        })
    }

    fn find_all<Id>(&self, names: &[String], id: fn(u32) -> Id) -> Result<Vec<Id>> {
        names.iter().map(|name| self.find(name).map(id)).collect()
    }
}

struct Reader<'s> {
    computations: Names<'s>,
    shapes: FxHashMap<&'s str, Shape>,
    constant_budget: u64,
}

impl<'s> Reader<'s> {
    fn computation(&mut self, stored: &'s schema::Computation) -> Result<Computation> {
        let listed = stored.instructions.iter().map(|each| &*each.name);
        let names = Names::of("instruction", listed)?;
        let mut computation = Computation::new(stored.name.clone());
        computation.execution_thread = stored.execution_thread.clone();
        computation.execution_thread.take_if(|it| it == MAIN_THREAD);
        computation.backend_config = stored.backend_config.0.clone();
        computation.unknown_attributes = unknown_attributes(&stored.unknown)?;
        computation.opaque_fields = stored.proto_fields.clone();
        for each in &stored.instructions {
            let within = |error: Error| error.context(format!("instruction `{}`", each.name));
            computation.add(self.instruction(each, &names).map_err(within)?);
        }
        let root = names.find(&stored.root);
        computation.set_root(InstrId(root.map_err(|error| error.context("`root`"))?));
        computation.restore_order();
        let mut is_defined = vec![false; computation.id_limit()];
        for (id, instruction) in computation.instructions() {
            if instruction.predecessors().any(|it| !is_defined[it.index()]) {
                let name = instruction.name();
                return Err(invalid(format!("`{name}` depends on its own result")));
            }
            is_defined[id.index()] = true;
        }
        Ok(computation)
    }

    fn instruction(
        &mut self,
        stored: &'s schema::Instruction,
        names: &Names<'_>,
    ) -> Result<Instruction> {
        let opcode = opcode(&stored.opcode)?;
        let operands = names.find_all(&stored.operands, InstrId)?;
        let mut instruction =
            Instruction::new(opcode, self.shape(stored)?, operands).named(&stored.name);
        let mut unknown = Vec::new();
        for (key, value) in &stored.attributes {
            let mut known = opcode.attributes().chain(Attr::COMMON.iter().copied());
            match known.find(|attr| attr.name() == key) {
                Some(attr) => {
                    let keyed = |error: Error| error.context(format!("`{key}`"));
                    let value = self.value(attr.kind(), value, names).map_err(keyed)?;
                    instruction.set_value(attr, value);
                }
                None => unknown.push(unknown_attribute(key, value).map_err(|_| {
                    invalid(format!("{opcode} has no attribute `{key}`"))
                        .suggesting(key, opcode.attributes().map(Attr::name))
                })?),
            }
        }
        instruction.set(attr::UNKNOWN, unknown);
        instruction.set(attr::OPAQUE_FIELDS, stored.proto_fields.clone());
        if opcode == Opcode::Unknown {
            instruction.set(attr::UNKNOWN_OPCODE, &*stored.opcode);
        }
        let is_missing = |attr: &&Attr| attr.default_value().is_none() && !instruction.has(**attr);
        match opcode.required_attributes().iter().find(is_missing) {
            Some(attr) => Err(invalid(format!(
                "{opcode} needs the attribute `{}`",
                attr.name()
            ))),
            None => Ok(instruction),
        }
    }

    fn shape(&mut self, stored: &'s schema::Instruction) -> Result<Shape> {
        let shape = match self.shapes.get(&*stored.shape) {
            Some(known) => known.clone(),
            None => text::parse_shape(&stored.shape)
                .map_err(|error| unplaced(&error).context("`shape`"))?,
        };
        self.shapes.insert(&stored.shape, shape.clone());
        // Nothing tells which of the two a script has edited.
        let (element_type, dimensions) = (stored.element_type.as_ref(), stored.dimensions.as_ref());
        if element_type.is_some_and(|it| it != shape.element_type().name())
            || dimensions.is_some_and(|it| *it != schema::dimensions(&shape))
        {
            return Err(invalid(format!(
                "`element_type` or `dimensions` contradicts the shape {shape}"
            ))
            .with_help("change `shape`, and remove those two keys"));
        }
        Ok(shape)
    }

    fn value(&mut self, kind: Kind, json: &Json, names: &Names<'_>) -> Result<Value> {
        fn plain<'j, T: Deserialize<'j>>(json: &'j Json) -> Result<T> {
            T::deserialize(json).map_err(|error| invalid(clip(&error.to_string(), 300)))
        }
        let value = match kind {
            Kind::Bool => Value::Bool(plain(json)?),
            Kind::Int => Value::Int(plain(json)?),
            Kind::Float if json.is_number() => Real(f64::from(plain::<f32>(json)?)).into(),
            Kind::Text => Value::Text(plain(json)?),
            Kind::Bytes => Value::Bytes(plain::<Bytes>(json)?.0),
            Kind::Bools => Value::Bools(plain(json)?),
            Kind::Ints => Value::Ints(plain(json)?),
            Kind::IntLists => Value::IntLists(plain(json)?),
            Kind::Pairs => Value::Pairs(plain(json)?),
            Kind::Computation => CompId(self.computations.find(plain(json)?)?).into(),
            Kind::Computations => (self.computations)
                .find_all(&plain::<Vec<String>>(json)?, CompId)?
                .into(),
            Kind::Instructions => names
                .find_all(&plain::<Vec<String>>(json)?, InstrId)?
                .into(),
            Kind::Frontend => plain::<FrontendAttributes>(json)?.into(),
            Kind::Metadata => metadata(plain(json)?)?.into(),
            _ => text::parse_value(kind, plain(json)?).map_err(|error| unplaced(&error))?,
        };
        if let Value::Literal(literal) = &value
            && !literal.is_elided()
        {
            let left = (self.constant_budget).checked_sub(literal.shape().byte_size());
            self.constant_budget = left.ok_or_else(|| {
                invalid("the constants leave too many elements unlisted")
                    .with_help("broadcast a scalar instead")
            })?;
        }
        Ok(value)
    }
}

fn opcode(name: &str) -> Result<Opcode> {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && (name.chars()).all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match Opcode::from_name(name) {
        Some(opcode) => Ok(opcode),
        None if is_word => Ok(Opcode::Unknown),
        None => Err(verify::unknown_opcode(name)),
    }
}

fn metadata(stored: schema::Metadata) -> Result<Metadata> {
    let (file, source_line) = stored.own_source();
    Ok(Metadata {
        source_file: file.to_owned(),
        source_line,
        unknown: unknown_attributes(&stored.unknown)?,
        op_type: stored.op_type,
        op_name: stored.op_name,
        source_end_line: stored.source_end_line,
        source_column: stored.source_column,
        source_end_column: stored.source_end_column,
        stack_frame_id: stored.stack_frame_id,
        profile_types: stored.profile_types,
        deduplicated_name: stored.deduplicated_name,
        scheduling_name: stored.scheduling_name,
        payload: stored.payload.map(|bytes| bytes.0),
    })
}

fn unknown_attributes(stored: &Map<String, Json>) -> Result<Vec<UnknownAttribute>> {
    let each = stored.iter();
    each.map(|(name, value)| unknown_attribute(name, value))
        .collect()
}

/// Text prints it as it is, so it must read back as one attribute.
fn unknown_attribute(name: &str, value: &Json) -> Result<UnknownAttribute> {
    let read = |value| text::parse_unknown_attribute(&format!("{name}={value}")).ok();
    let attribute = value.as_str().and_then(read);
    attribute.filter(|read| read.name == name).ok_or_else(|| {
        invalid(format!(
            "the unknown attribute `{name}` is not a string with one value of HLO text"
        ))
    })
}

fn refuse_recursion(module: &Module) -> Result<()> {
    let mut is_defined = vec![false; module.id_limit()];
    for id in module.post_order() {
        let instructions = module[id].instructions();
        let mut callees = instructions.flat_map(|(_, each)| each.callees());
        if callees.any(|callee| !is_defined[callee.index()]) {
            let name = &module[id].name;
            return Err(invalid(format!("the computation `{name}` calls itself")));
        }
        is_defined[id.index()] = true;
    }
    Ok(())
}
