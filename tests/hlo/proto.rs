use prost::Message;
use xlatool::hlo::proto::xla_data::{LiteralProto, ShapeProto};
use xlatool::hlo::proto::xla_hlo::*;
use xlatool::hlo::proto::{self, wire};
use xlatool::hlo::{ElementType, text};

use crate::common::{Scratch, finish, python, scratch};
use crate::{ATTRIBUTES, RECURRENT, assert_same, parsed, with_lines};

fn xla_reads(folder: &Scratch, file: &str, giving: &str) -> Vec<u8> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hlo/xla_reads.py");
    finish(&mut folder.command(&python(), &[script, file, giving]), b"")
        .succeeds()
        .bytes
}

#[test]
fn xla_reads_what_we_write_and_we_what_it_writes() {
    let folder = scratch();
    // XLA has dropped `domain`, which older modules still have.
    let source: String = ATTRIBUTES
        .split_inclusive('\n')
        .filter(|line| !line.contains(" domain("))
        .collect();
    folder
        .write("source.hlo", source)
        .write("theirs.pb", xla_reads(&folder, "source.hlo", "proto"));
    folder
        .xlatool(&["parse", "source.hlo", "-o", "printed.hlo"])
        .succeeds();
    folder
        .xlatool(&["parse", "source.hlo", "--to", "proto", "-o", "ours.pb"])
        .succeeds();
    folder
        .xlatool(&["parse", "theirs.pb", "-o", "decoded.hlo"])
        .succeeds();
    let view = |file| String::from_utf8(xla_reads(&folder, file, "text")).unwrap();
    // Each is held against the same route through XLA, whose own protos lose a few details.
    for (ours, theirs) in [
        ("printed.hlo", "source.hlo"),
        ("ours.pb", "theirs.pb"),
        ("decoded.hlo", "source.hlo"),
    ] {
        let (got, want) = (view(ours), view(theirs));
        assert_eq!(
            got.lines()
                .zip(want.lines())
                .find(|(got, want)| got != want),
            None,
            "{ours}"
        );
        assert_eq!(got.len(), want.len());
    }
}

#[test]
fn every_attribute_survives_binary_and_text_protos() {
    let module = parsed(ATTRIBUTES);
    let bytes = proto::encode(&module).unwrap();
    let from_text = proto::decode_text(&proto::binary_to_text(&bytes).unwrap())
        .unwrap()
        .module;
    assert_same(&module, &proto::decode(&bytes).unwrap());
    let printed = text::print(&proto::decode(&bytes).unwrap());
    for annotation in [
        "stack_frame_id=1",
        "end_column=9",
        "heat=0.25",
        "origin={({\"p\"}, {})}",
        "callback_id=7",
        "recover",
    ] {
        assert!(printed.contains(annotation), "{annotation}");
    }
    // Protobuf's text has no NaN payloads.
    assert_same(&parsed(&ATTRIBUTES.replace("nan(0x7)", "nan")), &from_text);
}

#[test]
fn a_text_proto_may_follow_a_stray_line() {
    let pbtxt = scratch()
        .pipe(&["parse", "-", "--to", "pbtxt"], RECURRENT)
        .succeeds()
        .stdout;
    for source in [
        format!("goo.gle/debugstr\n{pbtxt}"),
        format!("# a dump\nhlo_module <\n{pbtxt}>\nbuffer_assignment {{ x: 1 }}"),
    ] {
        assert_same(
            &parsed(RECURRENT),
            &parsed(&scratch().pipe(&["parse", "-"], source).succeeds().stdout),
        );
    }
    scratch()
        .pipe(&["parse", "-"], pbtxt.replacen("F32", "F33", 1))
        .exits(1)
        .says("`element_type`")
        .says("<stdin>:");
    scratch()
        .pipe(&["parse", "-"], format!("{pbtxt}novelty: 1\n"))
        .exits(1)
        .says("HloModuleProto.novelty");
}

#[test]
fn wrappers_give_their_module_settings_and_arguments() {
    let module = parsed(&with_lines(""));
    let hlo_module = Some(proto::encode(&module).unwrap().into());
    let shape = ShapeProto {
        element_type: ElementType::F32.number(),
        dimensions: vec![2],
        ..Default::default()
    };
    let arguments = vec![LiteralProto {
        shape: Some(shape),
        f32s: vec![1.5, -2.0],
        ..Default::default()
    }];
    let hlo = HloProto {
        hlo_module: hlo_module.clone(),
    };
    assert_same(&module, &proto::decode(&hlo.encode_to_vec()).unwrap());

    let partitions = vec![HloInputs {
        arguments: arguments.clone(),
    }];
    let unoptimized = HloUnoptimizedSnapshot {
        hlo_module: hlo_module.clone(),
        partitions,
    }
    .encode_to_vec();
    let snapshot = HloSnapshot {
        hlo: Some(hlo),
        arguments,
        ..Default::default()
    }
    .encode_to_vec();
    for bytes in [unoptimized, snapshot] {
        let other = parsed(&with_lines("y = abs(x)"));
        let file = proto::decode_file(&proto::replace_module(&bytes, &other).unwrap()).unwrap();
        assert_same(&other, &file.module);
        assert_eq!(
            file.arguments
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>(),
            ["{1.5, -2}"]
        );
    }

    let config = Some(HloModuleConfigProto {
        replica_count: 2,
        num_partitions: 4,
        ..Default::default()
    });
    let header = proto::decode(&HloModuleProtoWithConfig { hlo_module, config }.encode_to_vec())
        .unwrap()
        .header;
    assert_eq!((header.replica_count, header.num_partitions), (2, 4));
}

/// The module's proto with its first instruction's bytes edited.
fn with_first_instruction(edit: impl Fn(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let mut module =
        HloModuleProto::decode(&*proto::encode(&parsed(&with_lines("y = abs(x)"))).unwrap())
            .unwrap();
    let mut computation = HloComputationProto::decode(module.computations[0].clone()).unwrap();
    computation.instructions[0] = edit(computation.instructions[0].to_vec()).into();
    module.computations[0] = computation.encode_to_vec().into();
    module.encode_to_vec()
}

#[test]
fn unknown_fields_stay_in_protos_and_are_named_otherwise() {
    // Field 500 with the value 7: directly, and inside the metadata.
    let (unknown, in_metadata) = ([0xa0, 0x1f, 7], [0x3a, 3, 0xa0, 0x1f, 7]);
    let bytes = with_first_instruction(|bytes| [&bytes[..], &unknown, &in_metadata].concat());
    let again = scratch()
        .pipe(&["parse", "-", "--to", "proto"], &bytes)
        .succeeds()
        .bytes;
    let first = wire::children(&again, 3)
        .flat_map(|computation| wire::children(computation, 2))
        .next()
        .unwrap();
    assert!(first.ends_with(&[&unknown[..], &in_metadata].concat()));
    scratch()
        .pipe(&["parse", "-"], &bytes)
        .exits(1)
        .says("HloInstructionProto field 500, OpMetadata field 500");
    scratch()
        .pipe(&["opt", "-", "--passes", "dce", "--to", "hlo"], &bytes)
        .exits(1)
        .says("field 500");
    scratch()
        .pipe(&["parse", "-", "--allow-lossy"], &bytes)
        .succeeds()
        .says("field 500")
        .prints("abs(%x)");
}

#[test]
fn settings_that_a_proto_lacks_are_named() {
    let source = with_lines("").replace("HloModule m", "HloModule m, num_partitions=8");
    scratch()
        .pipe(&["parse", "-", "--to", "proto"], source)
        .succeeds()
        .says("no place for num_partitions");
}

#[test]
fn malformed_protos_say_what_is_wrong() {
    type Edit = fn(&mut HloInstructionProto);
    let edits: [(Edit, &str); 3] = [
        (
            |proto| proto.operand_ids = vec![proto.id + 1],
            "comes before its use",
        ),
        (|proto| proto.shape = None, "instruction `x`"),
        (
            |proto| proto.opcode = "while".into(),
            "while calls 2 computations, found 0",
        ),
    ];
    for (edit, expected) in edits {
        let bytes = with_first_instruction(|bytes| {
            let mut proto = HloInstructionProto::decode(&*bytes).unwrap();
            edit(&mut proto);
            proto.encode_to_vec()
        });
        scratch()
            .pipe(&["parse", "-"], bytes)
            .exits(1)
            .says(expected);
    }
}

#[test]
fn a_schedule_keeps_its_order() {
    let source = with_lines("b = negate(x)\n a = abs(x)\n c = add(a, b)")
        .replace("HloModule m", "HloModule m, is_scheduled=true");
    let printed = text::print(&proto::decode(&proto::encode(&parsed(&source)).unwrap()).unwrap());
    assert!(
        printed.contains("is_scheduled=true") && printed.find("negate") < printed.find("abs"),
        "{printed}"
    );
}
