//! What `inspect` says of a capture.

use serde_json::json;

use crate::*;

#[test]
fn each_recompilation_has_its_cause() {
    for release in RELEASES {
        let project = Project::new(release);
        project.capture("--no-arrays", "recompile");
        let functions = project.functions("recompile");
        for (name, cause, argument) in [
            ("by_shape", "shape", Some("batch['x']")),
            ("by_dtype", "dtype", Some("rate")),
            ("by_weak_type", "weak_type", Some("total")),
            ("by_sharding", "sharding", Some("x")),
            ("by_structure", "structure", Some("state")),
            ("by_static", "static", Some("power")),
            ("by_identity", "static", Some("config")),
            ("by_new_function", "new_function", None),
        ] {
            let all = named(&functions, name)["recompiles"]
                .as_array()
                .unwrap()
                .iter();
            let said = Vec::from_iter(all.map(|each| [&each["cause"], &each["argument"]]));
            assert_eq!(json!(said), json!([[cause, argument]]), "{release} {name}");
        }
        assert_eq!(named(&functions, "steady")["compiles"], 1);
        project
            .xlatool("inspect recompile")
            .succeeds()
            .prints(&line_marked("# calls by_shape"))
            .prints("went from [2] to [3]")
            .prints("cure: pad");
        let by_name = project.xlatool("inspect recompile --module by_shape");
        by_name.succeeds().says("the most called of the 2 modules");
    }
}

#[test]
fn an_unrolled_loop_and_a_large_constant_have_their_lines() {
    for release in RELEASES {
        let project = Project::new(release);
        project.capture("--no-arrays", "wasteful");
        let text = project
            .xlatool("inspect wasteful")
            .succeeds()
            .prints(&format!(
                "{} into about 30 copies",
                line_marked("# the loop")
            ))
            .prints("float32[600, 600]")
            .prints(&line_marked("# the constant"));
        assert!(
            !text.stdout.contains("many_leaves unrolls"),
            "{}",
            text.stdout
        );
    }
}

#[test]
fn a_hit_in_jaxs_persistent_cache_is_recorded_too() {
    let project = Project::new(USUAL);
    for is_cached in [false, true] {
        let mut command = project.start("capture -o c -- PYTHON SCRIPT child");
        command
            .env("JAX_COMPILATION_CACHE_DIR", project.folder.path("cache"))
            .env("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0");
        common::finish(&mut command, b"").succeeds();
        assert_eq!(
            project.functions("c")[0]["modules"][0]["from_cache"],
            is_cached
        );
        project.xlatool("run c").succeeds();
    }
}
