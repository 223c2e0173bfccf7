use xlatool::hlo::verify::{Rule, verify};
use xlatool::hlo::{Attr, Computation, Module, attr, text};

use crate::common::scratch;
use crate::random_module::random_module;

const VALID: &str = "HloModule m
inner {
  a = f32[2] parameter(0)
  ROOT b = f32[2] reverse(a), dimensions={0}
}
ENTRY main {
  x = f32[2] parameter(0)
  y = f32[2] negate(x)
  ROOT z = f32[2] call(y), to_apply=inner
}
";

fn codes_after(edit: impl FnOnce(&mut Module)) -> Vec<String> {
    let mut module = text::parse(VALID).unwrap();
    edit(&mut module);
    verify(&module)
        .iter()
        .map(|error| error.code().unwrap().to_owned())
        .collect()
}

/// Text cannot spell these, but a proto can.
#[test]
fn broken_graphs_are_found() {
    let cycle = codes_after(|module| {
        let entry = module.entry_mut();
        let (y, z) = (entry.find("y").unwrap(), entry.root());
        entry[y].operands[0] = z;
    });
    assert_eq!(cycle, ["verify::cycle"]);
    let recursion = codes_after(|module| {
        let (entry, call) = (module.entry_id(), module.entry().root());
        module[entry][call].set(attr::TO_APPLY, entry);
    });
    assert_eq!(recursion, ["verify::recursion"]);
    let schedule = codes_after(|module| {
        module.header.is_scheduled = true;
        let &[x, y, z] = module.entry().ids() else {
            panic!()
        };
        module.entry_mut().set_order(vec![x, z, y]);
    });
    assert_eq!(schedule, ["verify::schedule"]);
    let missing = codes_after(|module| {
        let call = module.entry().root();
        module.entry_mut()[call].remove(Attr::ToApply);
    });
    assert_eq!(missing, ["verify::missing_attribute"]);
    let empty = codes_after(|module| {
        module.add(Computation::new("nothing"));
    });
    assert_eq!(empty, ["verify::empty"]);
}

#[test]
fn the_manual_lists_every_code() {
    let manual = include_str!("../../docs/modules.md");
    for rule in Rule::ALL {
        assert!(
            manual.contains(&format!("`{}`", rule.code().trim_start_matches("verify::"))),
            "{} is not in docs/modules.md",
            rule.code()
        );
    }
}

#[test]
fn extreme_numbers_are_errors_and_no_panics() {
    let (mut random, mut rejected) = (fastrand::Rng::with_seed(0), 0);
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/lit-tests/verify");
    let mut paths: Vec<_> = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    let texts = paths
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .chain([random_module(0)]);
    for original in texts {
        let original: String = original
            .split_inclusive('\n')
            .filter(|line| !line.trim().starts_with("//"))
            .collect();
        let is_number =
            |&(at, _): &(usize, &str)| original[..at].ends_with(['[', '{', ',', '=', ':', '_']);
        let numbers: Vec<_> = original
            .match_indices(char::is_numeric)
            .filter(is_number)
            .map(|(at, _)| at)
            .collect();
        for _ in 0..numbers.len().min(100) {
            let (mut edited, at) = (original.clone(), numbers[random.usize(..numbers.len())]);
            edited.replace_range(
                at..=at,
                ["0", "-1", "9223372036854775807", "4294967296"][random.usize(..4)],
            );
            rejected +=
                usize::from(text::parse(&edited).is_ok_and(|module| !verify(&module).is_empty()));
        }
    }
    assert!(rejected > 100, "only {rejected} edits reached the verifier");
}

#[test]
fn folders_are_searched_for_modules() {
    let folder = scratch();
    folder
        .write("dump/good.hlo", VALID)
        .write("dump/module_1.before_optimizations.txt", VALID);
    folder
        .write("dump/module_1-buffer-assignment.txt", "BufferAssignment:\n")
        .write("dump/.hidden.hlo", "?");
    folder
        .xlatool(&["verify", "dump"])
        .succeeds()
        .says("All 2 files are valid");

    folder.write(
        "dump/deeper/bad, really.hlo",
        VALID.replace("dimensions={0}", "dimensions={1}"),
    );
    folder
        .xlatool(&["verify", "dump", "missing.hlo"])
        .exits(1)
        .says("2 errors in 2 of 4 files")
        .says("missing.hlo");
    let github = folder
        .xlatool(&["verify", "dump", "--format", "github"])
        .exits(1);
    github.prints("::error file=dump/deeper/bad%2C really.hlo,line=4,col=31,title=verify%3A%3Adimension_range::");
    assert_eq!(
        folder
            .xlatool(&["verify", "dump/good.hlo", "--format", "json"])
            .succeeds()
            .stdout,
        "[]\n"
    );

    folder.write("other/notes.txt", "nothing here");
    folder
        .xlatool(&["verify", "other"])
        .exits(1)
        .says("holds no HLO or StableHLO file");
}

#[test]
fn an_error_in_a_proto_names_its_instruction_and_computation() {
    let folder = scratch();
    let proto = folder
        .pipe(
            &["parse", "-", "--to", "proto"],
            VALID.replace("{0}", "{1}"),
        )
        .succeeds()
        .bytes;
    folder
        .pipe(&["verify", "-"], proto)
        .exits(1)
        .says("`b` in `inner`: `dimensions`");
}
