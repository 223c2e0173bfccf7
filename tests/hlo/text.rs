use xlatool::hlo::text::{self, PrintOptions, parse_sharding};
use xlatool::hlo::{Attr, Opcode, ReplicaGroups};

use crate::common::scratch;
use crate::{ATTRIBUTES, RECURRENT, assert_same, parsed, with_lines};

fn short(source: &str) -> String {
    text::print_with(&parsed(source), &PrintOptions::short())
}

#[test]
fn the_sample_has_every_attribute() {
    let module = parsed(ATTRIBUTES);
    let unused: Vec<_> = Attr::ALL
        .iter()
        .filter(|&&attr| module.instructions().all(|each| !each.has(attr)))
        .collect();
    assert_eq!(
        unused,
        [&Attr::UnknownOpcode, &Attr::Unknown, &Attr::OpaqueFields]
    );
}

#[test]
fn every_style_reads_back_as_the_same_module() {
    let module = parsed(ATTRIBUTES);
    let with_shapes = PrintOptions {
        operand_shapes: true,
        ..PrintOptions::default()
    };
    for options in [
        PrintOptions::default(),
        PrintOptions::short(),
        PrintOptions::canonical(),
        with_shapes,
    ] {
        let printed = text::print_with(&module, &options);
        assert_same(&module, &parsed(&printed));
        assert_eq!(printed, text::print_with(&parsed(&printed), &options));
    }
}

#[test]
fn old_and_new_spellings_mean_the_same() {
    for (old, new) in [
        (
            "%y = f32[2]{0} add(f32[2]{0} %x, /*index=1*/f32[2] %x) // a comment",
            "y = add(x, x)",
        ),
        (
            "y = pred[2] compare(x, x), direction=LT, type=TOTALORDER",
            "y = pred[2] compare(x, x), order=TOTAL, direction=LT",
        ),
        (
            "y = pred[2] compare(x, x), direction=LT, type=FLOAT",
            "y = pred[2] compare(x, x),\n direction=LT",
        ),
        (
            "n = f32[2] negate(x)\n y = f32[2] abs(n)",
            "y = abs(negate(x))",
        ),
        (
            "t = (f32[2]) tuple(x)\n g = f32[2] get-tuple-element(t), index=0\n y = abs(g)",
            "t = tuple(x)\n y = abs(t#0)",
        ),
        ("y = f32[2]{0:D(D)} copy(x)", "y = f32[2] copy(x)"),
        ("y = f32[3] constant(7)", "y = f32[3] constant({7, 0, 0})"),
        (
            "y = () outfeed(x, after-all())",
            "y = token[] outfeed(x, token[] after-all()), outfeed_shape=f32[2]",
        ),
        (
            "y = (f32[2], f32[2], u32[]) copy-start(x), is_cross_program_prefetch=true",
            "y = (f32[2], f32[2], u32[]) copy-start(x), cross_program_prefetch_index=0",
        ),
        (
            "s = ((f32[2]), f32[2]) abs-start(x), async_group_id=3\n y = f32[2] abs-done(s)",
            "s = ((f32[2]), f32[2]) async-start(x), calls={ p = f32[2] parameter(0) a = abs(p) }\n y = f32[2] async-done(s)",
        ),
    ] {
        assert_same(&parsed(&with_lines(old)), &parsed(&with_lines(new)));
    }
    assert_same(
        &parsed("main (x: f32[2]) -> f32[2] { x = f32[2] parameter(0) }"),
        &parsed(&with_lines("")),
    );
}

#[test]
fn shapes_print_as_they_are_read() {
    for shape in [
        "f32[?,<=4]{0,1:T(*,2)(4)L(2)#(u8)*(u16)E(32)S(1)SC(0:1,2)M(8)}",
        "(b(s8[1]{0}), (), token[], pred[]{:S(5)})",
    ] {
        assert_eq!(format!("{:#}", text::parse_shape(shape).unwrap()), shape);
    }
}

#[test]
fn async_sugar_prints_as_sugar() {
    let printed = short(ATTRIBUTES);
    assert!(
        printed.contains("slice-start(x), slice={[0:2], [0:2]}, async_execution_thread=\"side\""),
        "{printed}"
    );
    assert!(
        printed.contains("slice-done(updated)") && !printed.contains("async_wrapped"),
        "{printed}"
    );
}

#[test]
fn lines_with_the_same_attributes_stay_independent() {
    let lines = "a = f32[2] reverse(x), dimensions={0}\n b = f32[2] reverse(x), dimensions={0}\n , sharding={manual}";
    let module = parsed(&with_lines(&format!(
        "{lines}\n c = f32[2] reverse(x), dimensions={{0}}"
    )));
    let sharded: Vec<_> = module
        .instructions()
        .filter(|each| each.sharding().is_some())
        .map(|each| each.name())
        .collect();
    assert_eq!(sharded, ["b"]);
}

#[test]
fn every_error_is_reported_with_its_place() {
    let lines = [
        "total = f32[2] add(x, x)",
        "a = f32[2] multiplyy(x, x)",
        "b = f32[2] add(a, totl)",
        "c = f32[2] reverse(b), dimension={0}",
        "d = f33[2] negate(c)",
        "total = s8[] constant(300)",
    ];
    let output = scratch()
        .write("m.hlo", with_lines(&lines.join("\n  ")))
        .xlatool(&["verify", "m.hlo"])
        .exits(1);
    for expected in [
        "m.hlo:5:14",
        "did you mean `multiply`?",
        "m.hlo:6:21",
        "did you mean `total`?",
        "did you mean `dimensions`?",
        "did you mean `f32`?",
        "there already is an instruction named `total`",
        "300 is outside the range of s8",
    ] {
        assert!(
            output.stderr.contains(expected),
            "no {expected} in\n{}",
            output.stderr
        );
    }
}

#[test]
fn a_broken_instruction_leaves_the_rest_checkable() {
    let (module, errors) = text::parse_recovering(&with_lines(
        "a = f32[3] add(x, nothing)\n  b = f32[3] negate(a)",
    ));
    assert_eq!(
        errors
            .iter()
            .map(|error| error.code().unwrap())
            .collect::<Vec<_>>(),
        ["parse::undefined_name"]
    );
    let opcodes: Vec<_> = module
        .unwrap()
        .instructions()
        .map(|each| each.opcode)
        .collect();
    assert_eq!(
        opcodes,
        [Opcode::Parameter, Opcode::CustomCall, Opcode::Negate]
    );
}

#[test]
fn unknown_attributes_stay_in_text_and_are_refused_in_protos() {
    let source =
        with_lines("y = f32[2] abs(x), novelty={a=1, \"}\"}, metadata={op_name=\"n\" mood=3}");
    scratch()
        .pipe(&["parse", "-"], &source)
        .succeeds()
        .prints("novelty={a=1, \"}\"}")
        .prints("mood=3");
    scratch()
        .pipe(&["parse", "-", "--to", "proto"], &source)
        .exits(1)
        .says("`novelty`")
        .says("<stdin>:4:3");
}

#[test]
fn elided_constants_stay_elided() {
    let source = with_lines("c = f32[100] constant({...})");
    scratch()
        .pipe(&["parse", "-"], &source)
        .succeeds()
        .prints("constant({...})");
    scratch()
        .pipe(&["parse", "-", "--to", "proto"], &source)
        .exits(1)
        .says("elided");
}

#[test]
fn print_options_change_the_text() {
    let parse = |flags: &[&str]| scratch().pipe(&[&["parse", "-"], flags].concat(), ATTRIBUTES);
    assert!(
        !parse(&["--no-metadata"])
            .succeeds()
            .stdout
            .contains("model.py")
    );
    parse(&["--elide-constants=5"])
        .succeeds()
        .prints("%columns = f32[2,3]{0,1} constant({...})")
        .prints("{-8, 7}");
    parse(&["--style", "short", "--no-layouts", "--operand-shapes"])
        .succeeds()
        .prints("flat = f32[16] reshape(f32[4,4] x)");
    parse(&["--style", "short", "--to", "proto"])
        .exits(2)
        .says("--to hlo");
}

#[test]
fn canonical_text_ignores_names_and_order() {
    let canonical =
        |lines| text::print_with(&parsed(&with_lines(lines)), &PrintOptions::canonical());
    assert_eq!(
        canonical("a = abs(x)\n b = negate(x)\n c = add(a, b)"),
        canonical("q = negate(x)\n p = abs(x)\n r = add(p, q)")
    );
}

#[test]
fn json_has_typed_attributes() {
    let json = scratch()
        .pipe(&["parse", "-", "--to", "json"], RECURRENT)
        .succeeds()
        .json();
    let dot = &json["computations"][2]["instructions"][4];
    assert_eq!(
        (&json["entry"], &dot["opcode"]),
        (&"main".into(), &"dot".into())
    );
    assert_eq!(dot["operands"], serde_json::json!(["state", "recurrence"]));
    assert_eq!(
        dot["attributes"]["lhs_contracting_dims"],
        serde_json::json!([1])
    );
    assert_eq!(dot["attributes"]["metadata"]["source_line"], 14);
}

#[test]
fn clashing_and_illegal_names_are_mended() {
    let mut module = parsed(&with_lines(
        "a = abs(x)\n b = abs(a)\n c = abs(b)\n x.1 = abs(c)",
    ));
    for (&id, name) in module
        .entry()
        .ids()
        .to_vec()
        .iter()
        .zip(["x", "x", "7 up", "ROOT"])
    {
        module.entry_mut()[id].set_name(name);
    }
    let again = parsed(&text::print_with(&module, &PrintOptions::short()));
    assert_eq!(
        again
            .instructions()
            .map(|each| each.name())
            .collect::<Vec<_>>(),
        ["x", "x.2", "_7_up", "ROOT", "x.1"]
    );
}

#[test]
fn shardings_are_spelled_out() {
    for (compact, explicit) in [
        (
            "{devices=[4,2]<=[2,4]T(1,0)}",
            "{devices=[4,2]0,4,1,5,2,6,3,7}",
        ),
        (
            "{mesh['a'=2,'b'=2], [{'b'}, {}]}",
            "{devices=[2,1,2]0,2,1,3 last_tile_dim_replicate}",
        ),
        (
            "{mesh['a'=4], device_ids=(3,2,1,0), [{'a':(2)2}], manual={'a':(1)2}}",
            "{devices=[2,2]3,1,2,0 last_tile_dims={manual}}",
        ),
        (
            "{{mesh['a'=2], manual}, {maximal_mesh[device_id=5]}, {mesh['a'=2], [{}]}}",
            "{{manual}, {maximal device=5}, {replicated}}",
        ),
    ] {
        assert_eq!(
            parse_sharding(compact)
                .unwrap()
                .to_explicit()
                .unwrap()
                .to_string(),
            explicit
        );
    }
    for malformed in [
        "{devices=[2,2]0,1,2}",
        "{devices=[4]<=[2,2]T(0,0)}",
        "{mesh['a'=2], [{'a'}, {'a'}]}",
        "{maximal}",
    ] {
        assert!(parse_sharding(malformed).is_err(), "{malformed}");
    }
}

#[test]
fn replica_groups_are_spelled_out() {
    let module = parsed(ATTRIBUTES);
    let groups = module
        .instructions()
        .filter_map(|each| each.replica_groups());
    let lists: Vec<_> = groups
        .map(|groups| ReplicaGroups::List(groups.to_lists().unwrap()).to_string())
        .collect();
    assert_eq!(lists, ["{{0,2},{1,3}}", "{{3,2},{1,0}}", "{{0,1},{2,3}}"]);
}

#[test]
fn parameters_that_are_spelled_alike_keep_their_own_attributes() {
    let endings = [
        "",
        ", sharding={replicated}",
        "\n, sharding={manual}",
        " , sharding={unknown}",
        "",
        ", sharding={replicated}",
    ];
    let computation =
        |(index, ending)| format!("c{index} {{\n x = f32[] parameter(0){ending}\n}}\n");
    let module = parsed(
        &endings
            .iter()
            .enumerate()
            .map(computation)
            .collect::<String>(),
    );
    let shardings: Vec<_> = module
        .instructions()
        .map(|each| each.sharding().map(ToString::to_string).unwrap_or_default())
        .collect();
    assert_eq!(
        shardings,
        [
            "",
            "{replicated}",
            "{manual}",
            "{unknown}",
            "",
            "{replicated}"
        ]
    );
    assert!(
        module
            .instructions()
            .all(|each| each.parameter_number() == Some(0))
    );
}

#[test]
fn a_window_in_mixed_precision_has_the_type_of_its_initial_value() {
    let sum = "sum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n c = add(a, b)\n}\n";
    let entry = "x = f32[4] parameter(0)\n z = bf16[] constant(0)\n y = reduce-window(x, z), window={size=2}, to_apply=sum";
    assert_eq!(
        parsed(&format!("{sum}ENTRY e {{\n{entry}\n}}"))
            .entry_signature()
            .result
            .to_string(),
        "bf16[3]"
    );
}

#[test]
fn an_operands_written_shape_is_held_against_its_definition() {
    let with = |operand: &str| {
        text::parse(&format!(
            "HloModule m\nENTRY e {{\n %x = f32[2]{{0}} parameter(0)\n %y = f32[2] negate({operand})\n}}"
        ))
    };
    for operand in [
        "f32[2]{0} %x",
        "f32[2] %x",
        "f32[2]{0} x",
        "f32[2]{0} /* %y */ %x",
        "f32[2]{0} %x ",
    ] {
        assert!(
            text::print(&with(operand).unwrap()).contains("negate(%x)"),
            "{operand}"
        );
    }
    for operand in ["f32[3]{0} %x", "s32[2]{0} %x", "f32[2,1] %x"] {
        assert_eq!(
            with(operand).unwrap_err().code(),
            Some("parse::operand_shape"),
            "{operand}"
        );
    }
}

#[test]
fn metadata_that_differs_only_after_a_brace_or_an_escape_stays_apart() {
    let names = [r#"a}b"#, r#"a}c"#, r#"a\"}"#, r#"a\"}d"#, "é"];
    let line = |(index, name)| {
        format!(" v{index} = f32[] parameter({index}), metadata={{op_name=\"{name}\"}}\n")
    };
    let body: String = names.iter().enumerate().map(line).collect();
    let module = text::parse(&format!("HloModule m\nENTRY e {{\n{body}}}")).unwrap();
    let read: Vec<_> = module
        .instructions()
        .map(|each| each.metadata().unwrap().op_name.clone())
        .collect();
    assert_eq!(read, names.map(|name| name.replace('\\', "")));
}
