//! Modules as people save and paste them.

use std::io::Write;

use xlatool::source::{Format, Source};

const HLO: &str =
    "HloModule m\n\nENTRY main {\n  x = f32[2] parameter(0)\n  ROOT y = f32[2] add(x, x)\n}\n";
const MLIR: &str = "#loc = loc(unknown)\nmodule @m {\n  func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n    \
                    %y = stablehlo.add %x, %x : tensor<2xf32>\n    return %y : tensor<2xf32>\n  }\n}\n#loc1 = loc(\"a\")\n";
const PROTO: &str =
    "name: \"m\"\ncomputations {\n  instructions {\n    opcode: \"add\"\n  }\n}\nid: 3\n";

fn prefixed(text: &str, prefix: &str) -> String {
    text.lines()
        .map(|line| format!("{prefix}{line}\n"))
        .collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Each way to save `text`, with the lines and columns that it moves `add` by.
fn saved_forms(text: &str) -> Vec<(&'static str, Vec<u8>, usize, usize)> {
    const GLOG: &str = "I0102 03:04:05.678901   12345 dump.cc:42] ";
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    vec![
        ("plain", text.into(), 0, 0),
        ("crlf", crlf.clone().into(), 0, 0),
        ("cr", text.replace('\n', "\r").into(), 0, 0),
        ("bom", marked.clone().into(), 0, 0),
        (
            "utf-16le",
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            0,
            0,
        ),
        (
            "utf-16be",
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            0,
            0,
        ),
        ("gzip", gzip(crlf.as_bytes()), 0, 0),
        (
            "zstd",
            zstd::bulk::compress(text.as_bytes(), 3).unwrap(),
            0,
            0,
        ),
        (
            "no-break spaces",
            text.replace("  ", "\u{a0}\u{a0}").into(),
            0,
            0,
        ),
        ("colours", format!("\x1b[1;32m{text}\x1b[0m").into(), 0, 0),
        ("fence", format!("```mlir\n{text}```\n").into(), 1, 0),
        (
            "issue",
            format!("# Bug\nMy HloModule fails:\n```sh\nrun\n```\n```\n{text}```\nWhy?\n").into(),
            6,
            0,
        ),
        ("prompt", format!("$ cat m.txt\n{text}").into(), 1, 0),
        ("quotation", prefixed(text, "> ").into(), 0, 2),
        ("glog", prefixed(text, GLOG).into(), 0, GLOG.len()),
        (
            "one message",
            format!("{GLOG}start\n{GLOG}Module: {text}").into(),
            1,
            0,
        ),
        (
            "log in a fence",
            format!(
                "```\r\n{}```\r\n",
                prefixed(text, "[rank0]: ").replace('\n', "\r\n")
            )
            .into(),
            1,
            9,
        ),
    ]
}

fn read(bytes: impl Into<Vec<u8>>) -> Source {
    Source::from_bytes("m", bytes.into()).unwrap()
}

#[test]
fn every_form_gives_the_same_text_and_true_places() {
    for (text, format) in [
        (HLO, Format::HloText),
        (MLIR, Format::MlirText),
        (PROTO, Format::HloProtoText),
    ] {
        let at = text.find("add").unwrap();
        let plain = read(text).place(at);
        for (form, bytes, lines, columns) in saved_forms(text) {
            let source = read(bytes);
            assert_eq!(
                (source.text().unwrap(), source.format().unwrap()),
                (text, format),
                "{form}"
            );
            let place = source.place(at);
            assert_eq!(
                (place.line, place.column),
                (plain.line + lines, plain.column + columns),
                "{form}"
            );
        }
    }
}

#[test]
fn an_edit_keeps_the_form() {
    let edits = [
        HLO.to_owned(),
        HLO.replace("add(x, x)", "multiply(x, x)"),
        HLO.replace("HloModule m", "HloModule n")
            .replace("}\n", "} // end\n"),
        HLO.replace("\nENTRY", "\nf {\n}\nENTRY"),
        HLO.replace("\n\n", "\n"),
        HLO.to_owned() + "// more\n",
    ];
    for edited in edits {
        for ((form, before, ..), (_, after, ..)) in
            saved_forms(HLO).into_iter().zip(saved_forms(&edited))
        {
            let written = read(before).encode_like_original(&edited).unwrap();
            assert_eq!(
                written.escape_ascii().to_string(),
                after.escape_ascii().to_string(),
                "{form}"
            );
        }
    }
}

#[test]
fn a_log_may_number_its_lines_and_go_on_after_the_module() {
    let numbered = HLO
        .lines()
        .zip(8..)
        .map(|(line, number)| format!("{number:4} info] {line}").trim_end().to_owned() + "\n");
    assert_eq!(
        read(numbered.collect::<String>() + "  14 info] done\n")
            .text()
            .unwrap(),
        HLO
    );
}

#[test]
fn no_part_of_a_module_is_taken_for_markup() {
    let cut_short = "HloModule m\nf {\n  ROOT a = f32[] constant(0)\n}\nENTRY main {\n  x = f32[]";
    assert_eq!(
        read(format!("$ cat m\n{cut_short}")).text().unwrap(),
        cut_short
    );
    let kept = [
        HLO.replace("HloModule m", "HloModul m, replica_count=2"),
        MLIR.replace("#loc = loc(unknown)\nmodule", "modul"),
        HLO.replace("(x, x)", "(x, x), backend_config=\"\\\"\u{a0}\u{201c}```\""),
        "targets:\n  #api_version=3\n  # HloModule m\n  scale: {}\n".to_owned(),
        "version: 1\nname: \"suite\"\nbenchmarks:\n  - module: a.hlo\n".to_owned(),
    ];
    for text in kept {
        assert_eq!(read(text.clone()).text().unwrap(), text);
    }
}

#[test]
fn the_format_comes_from_the_content() {
    let cases: [(&[u8], Format); 12] = [
        (b"// HloModule\nfunc.func private @f()", Format::MlirText),
        (b"\"builtin.module\"() ({\n}) : () -> ()", Format::MlirText),
        (b"/* func.func */ ENTRY e {", Format::HloText),
        (b"%add (x: f32[]) -> f32[] {", Format::HloText),
        (b"hlo {\n  x = f32[] parameter(0)", Format::HloText),
        (b"x = f32[] parameter(0)", Format::HloText),
        (
            b"# proto-file: hlo.proto\nhlo_module {\n  name: \"m\"",
            Format::HloProtoText,
        ),
        (b"\x0a\x09HloModule\x12\x01e", Format::HloProto),
        (b"\x0a\x01m\x1a\xff\xff\xff\xff\x07", Format::HloProto),
        (b"ML\xefR\x0d", Format::MlirBytecode),
        (
            b"\x34\0\0\0x\0t\0p\0l\0h\0d\0`\0X\0T\0P\0L\0H\0ML\xefR",
            Format::JaxExport,
        ),
        (b"\x10\0\0\0\x08\0\0\0IREE", Format::Vmfb),
    ];
    for (bytes, format) in cases {
        assert_eq!(
            read(bytes).format().unwrap(),
            format,
            "{}",
            bytes.escape_ascii()
        );
    }
}

#[test]
fn what_is_no_module_is_named() {
    let two_blocks = format!("```\n{HLO}```\n```\n{HLO}```\n");
    let unmarked: Vec<u8> = HLO.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let utf32 = |bytes: fn(u32) -> [u8; 4]| -> Vec<u8> {
        let marked = format!("\u{feff}{HLO}");
        marked.chars().flat_map(|c| bytes(c.into())).collect()
    };
    let cases: [(&[u8], &str); 12] = [
        (&unmarked, "UTF-16 with no byte order mark"),
        (&utf32(u32::to_le_bytes), "UTF-32"),
        (&utf32(u32::to_be_bytes), "UTF-32"),
        (b"HloModule m\n\n// caf\xe9", "line 3 is not UTF-8"),
        (b" \n", "is empty"),
        (b"Dear diary", "neither HLO nor StableHLO"),
        (b"\x93NUMPY\x01\0", "an npy array"),
        (
            b"version https://git-lfs.example/spec/v1",
            "Git LFS pointer",
        ),
        (&gzip(HLO.as_bytes())[..30], "cannot decompress"),
        (b"\xff\xfeH\0l", "UTF-16"),
        (b"HloModule m\n backend_config=\"\xff\"", "line 2"),
        (two_blocks.as_bytes(), "at lines 2 and 10"),
    ];
    for (bytes, words) in cases {
        let error = Source::from_bytes("m", bytes.to_vec())
            .and_then(|source| source.format())
            .unwrap_err();
        assert!(error.message().contains(words), "{error}");
    }
}

#[test]
fn damaged_files_survive_reading_and_editing() {
    let mut random = fastrand::Rng::with_seed(1);
    let forms = [saved_forms(HLO), saved_forms(MLIR)].concat();
    for _ in 0..3000 {
        let mut bytes = random.choice(&forms).unwrap().1.clone();
        for _ in 0..random.usize(1..4) {
            let (other, at) = (
                &random.choice(&forms).unwrap().1,
                random.usize(..=bytes.len()),
            );
            let piece = other
                .iter()
                .copied()
                .skip(random.usize(..other.len()))
                .take(random.usize(..8));
            bytes.splice(at..bytes.len().min(at + random.usize(..8)), piece);
        }
        let Ok(source) = Source::from_bytes("m", bytes) else {
            continue;
        };
        let _ = source.format();
        let Ok(text) = source.text() else { continue };
        assert_eq!(
            source.restore(text).unwrap(),
            source.original_text().unwrap()
        );
        let at = text.floor_char_boundary(random.usize(..=text.len()));
        assert!(
            source
                .restore(&format!("{}Z\n{}", &text[..at], &text[at..]))
                .unwrap()
                .contains('Z')
        );
        assert!(source.place(at).line >= 1);
    }
}

#[test]
fn the_size_limit_counts_decompressed_bytes_and_can_be_raised() {
    let folder = crate::common::scratch();
    folder.write(
        "m.gz",
        gzip((HLO.to_owned() + &" ".repeat(2000)).as_bytes()),
    );
    folder
        .xlatool(&["parse", "m.gz", "--max-module-size", "2K"])
        .exits(1)
        .says("limit of 2 KiB");
    folder
        .xlatool(&["parse", "m.gz", "--max-module-size", "3K"])
        .succeeds()
        .prints("ENTRY");
}

#[test]
fn a_folder_is_searched_for_modules_however_they_were_saved() {
    let folder = crate::common::scratch();
    let utf16: Vec<u8> = format!("\u{feff}{HLO}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    folder
        .write(
            "a.hlo.zst",
            zstd::bulk::compress(HLO.as_bytes(), 1).unwrap(),
        )
        .write("B.HLO", HLO);
    folder
        .write("c.txt", &utf16)
        .write("d.txt.gz", gzip(&utf16))
        .write("e.txt", format!("/* dumped */\n{HLO}"));
    folder
        .write("report.txt", "BufferAssignment:\n ROOT y = parameter(0)")
        .write("notes.txt", "module names");
    folder
        .xlatool(&["verify", "."])
        .succeeds()
        .says("All 5 files are valid");
}
