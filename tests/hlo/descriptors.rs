//! Holds our declarations of XLA's messages against the descriptors that are compiled into real
//! binaries.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use xlatool::components::{self, Component};
use xlatool::hlo::proto::schema::{Described, FieldType, Schema};
use xlatool::hlo::proto::wire::{self, Payload};
use xlatool::hlo::proto::xla_hlo::*;
use xlatool::hlo::{ElementType, Opcode};

use crate::common::{finish, python, scratch};

/// `DescriptorProto`s and `EnumDescriptorProto`s, by their names within the package.
#[derive(Default)]
struct Descriptors<'a>(BTreeMap<String, &'a [u8]>);

fn string(message: &[u8], number: u32) -> String {
    String::from_utf8_lossy(wire::children(message, number).next().unwrap_or_default()).into_owned()
}

fn integer(message: &[u8], number: u32) -> u64 {
    let value = wire::fields(message)
        .find(|field| field.number == number)
        .map(|field| field.payload);
    if let Some(Payload::Varint(value)) = value {
        value
    } else {
        0
    }
}

impl<'a> Descriptors<'a> {
    fn in_binary(binary: &'a [u8]) -> Self {
        let mut descriptors = Self::default();
        for file in [
            "xla/xla_data.proto",
            "xla/service/hlo.proto",
            "xla/xla.proto",
        ] {
            let start = [&[0x0a, file.len() as u8], file.as_bytes(), b"\x12\x03xla"].concat();
            let fields = wire::fields(&binary[memchr::memmem::find(binary, &start).expect(file)..]);
            // A file's messages and enums are its fields 4 and 5; later bytes may belong to
            // something else.
            for field in fields
                .take_while(|field| field.number <= 5)
                .filter(|field| field.number >= 4)
            {
                wire::children(field.encoded, field.number)
                    .for_each(|each| descriptors.add("", each, field.number == 4));
            }
        }
        descriptors
    }

    fn add(&mut self, prefix: &str, descriptor: &'a [u8], is_message: bool) {
        let name = format!("{prefix}{}", string(descriptor, 1));
        for number in [3, 4].into_iter().filter(|_| is_message) {
            wire::children(descriptor, number)
                .for_each(|nested| self.add(&format!("{name}."), nested, number == 3));
        }
        self.0.insert(name, descriptor);
    }

    /// Panics on a field that the two declare differently, and gives the fields that only one has.
    fn compare(
        &self,
        schema: &Schema,
        only_ours: &mut BTreeSet<String>,
        only_theirs: &mut BTreeSet<String>,
    ) {
        let theirs: Vec<_> = self
            .0
            .get(schema.name)
            .into_iter()
            .flat_map(|message| wire::children(message, 2))
            .collect();
        let ours_alone = schema.fields.iter().filter(|ours| {
            theirs
                .iter()
                .all(|field| integer(field, 3) != u64::from(ours.number))
        });
        only_ours.extend(ours_alone.map(|ours| format!("{}.{}", schema.name, ours.name())));
        for field in theirs {
            let (name, number) = (
                format!("{}.{}", schema.name, string(field, 1)),
                integer(field, 3) as u32,
            );
            let Some(ours) = schema.field(number) else {
                only_theirs.extend((!schema.retired.contains(&number)).then_some(name));
                continue;
            };
            const REPEATED: u64 = 3;
            let declared = (
                string(field, 1),
                integer(field, 5),
                integer(field, 4) == REPEATED,
            );
            assert_eq!(
                (
                    ours.name().to_owned(),
                    type_number(ours.of_type),
                    ours.is_repeated
                ),
                declared,
                "{name}"
            );
            let type_name = string(field, 6).replacen(".xla.", "", 1);
            ours.of_type
                .schema()
                .into_iter()
                .for_each(|inner| assert_eq!(inner.name, type_name, "{name}"));
            let values = || {
                wire::children(self.0[&type_name], 2)
                    .map(|value| (string(value, 1), integer(value, 2) as i32))
            };
            match ours.of_type {
                FieldType::Enum(names) => values().for_each(|(word, number)| {
                    assert!(names.contains(&(&word, number)), "{name}: {word}")
                }),
                FieldType::ElementType => values().skip(1).for_each(|(word, number)| {
                    let ours =
                        ElementType::from_number(number).map(|found| found.name().to_uppercase());
                    assert_eq!(ours.as_deref(), Some(word.trim_end_matches("_TYPE")));
                }),
                _ => {}
            }
        }
    }
}

/// As in `FieldDescriptorProto.Type`.
fn type_number(of_type: FieldType) -> u64 {
    match of_type {
        FieldType::Double => 1,
        FieldType::Float => 2,
        FieldType::Int64 => 3,
        FieldType::Uint64 => 4,
        FieldType::Int32 => 5,
        FieldType::Bool => 8,
        FieldType::String => 9,
        FieldType::Message(_) | FieldType::Deferred(_) => 11,
        FieldType::Bytes => 12,
        FieldType::Uint32 => 13,
        FieldType::Enum(_) | FieldType::ElementType => 14,
    }
}

/// The fields that only we declare. Of a module's messages, the binary may have none that we lack.
fn compare_with(binary: &Path) -> BTreeSet<String> {
    let bytes = std::fs::read(binary).unwrap();
    let descriptors = Descriptors::in_binary(&bytes);
    let mut pending = vec![
        HloSnapshot::schema(),
        HloUnoptimizedSnapshot::schema(),
        HloModuleProtoWithConfig::schema(),
    ];
    let (mut seen, mut only_ours, mut only_theirs) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    while let Some(schema) = pending.pop() {
        if seen.insert(schema.name) {
            descriptors.compare(schema, &mut only_ours, &mut only_theirs);
            pending.extend(
                schema
                    .fields
                    .iter()
                    .filter_map(|field| field.of_type.schema()),
            );
        }
    }
    let wrappers = [
        "HloProto.",
        "HloModuleConfigProto.",
        "HloUnoptimizedSnapshot.",
        "HloInputs.",
    ];
    only_theirs.retain(|name| !wrappers.iter().any(|wrapper| name.starts_with(wrapper)));
    assert_eq!(only_theirs, BTreeSet::new(), "{}", binary.display());
    only_ours
}

#[test]
fn our_fields_are_those_of_the_plugin_and_of_jaxlib() {
    let script = "import jaxlib, pathlib; print(max(pathlib.Path(jaxlib.__file__).parent.glob('*.so'), key=lambda p: p.stat().st_size))";
    let jaxlib = finish(&mut scratch().command(&python(), &["-c", script]), b"")
        .succeeds()
        .stdout;
    let (older, newer) = (
        compare_with(&components::locate(Component::PjrtCpu).unwrap().path),
        compare_with(Path::new(jaxlib.trim())),
    );
    let unconfirmed: Vec<_> = older.intersection(&newer).collect();
    assert!(unconfirmed.is_empty(), "{unconfirmed:?}");
}

#[test]
fn every_opcode_of_jaxlib_is_ours() {
    let script = "from jaxlib import _hlo; print(*_hlo.HloOpcode.__members__)";
    let listed = finish(&mut scratch().command(&python(), &["-c", script]), b"")
        .succeeds()
        .stdout;
    let ours = |theirs: &str| {
        let is_same = |opcode: &&Opcode| {
            [format!("{opcode:?}"), opcode.name().replace('-', "")]
                .iter()
                .any(|name| name.eq_ignore_ascii_case(theirs))
        };
        Opcode::ALL.iter().find(is_same).is_some()
    };
    let lacking: Vec<&str> = listed
        .split_whitespace()
        .filter(|name| !ours(&name[1..]))
        .collect();
    assert!(listed.contains("kFma") && lacking.is_empty(), "{lacking:?}");
}
