//! Devices: which there are, and programs that span several.

use serde_json::json;

use crate::*;

#[test]
fn devices_describes_the_cpu_and_what_is_missing() {
    let plugin = cpu_plugin();
    let inventory = scratch()
        .xlatool(&words("devices --json"))
        .succeeds()
        .json();
    let cpu = &inventory["plugins"][0];
    assert_eq!(
        (&cpu["path"], &cpu["topology"]["devices"][0]["name"]),
        (&json!(plugin), &json!("pjrt:cpu"))
    );
    assert!(
        cpu["topology"]["devices"][0]["memories"]
            .as_array()
            .unwrap()
            .contains(&json!("device"))
    );
    run(
        &module("", DOUBLE),
        &format!(
            "--plugin {} --input 2xf32=1 --expect 2xf32=2",
            plugin.display()
        ),
    )
    .succeeds();
}

#[test]
fn a_missing_device_or_plugin_is_the_environments_fault() {
    let text = module("", DOUBLE);
    run(&text, "--device cuda:63").exits(3).says("there is no");
    run(&text, "--plugin missing.so")
        .exits(3)
        .says("cannot open the plugin");
    run(&text, &format!("--plugin {}", common::testdata("mlp.hlo")))
        .exits(3)
        .says("not a usable PJRT plugin");
    run(&text, "--device cdua:0")
        .exits(2)
        .says("did you mean `cuda`");
}

#[test]
fn auto_keeps_a_small_job_on_the_cpu() {
    run(&module("", DOUBLE), "--device auto --explain")
        .succeeds()
        .prints("m goes to cpu");
}

#[test]
fn replicas_have_a_leading_axis_and_compact_groups_are_honoured() {
    let entry = "x = f32[] parameter(0)\nROOT r = f32[] all-reduce(x), replica_groups=[2,2]<=[2,2]T(1,0), to_apply=sum";
    for header in [", replica_count=4", ""] {
        run(
            &module(&format!("{header}\n{SUM}"), entry),
            "--input 4xf32=1,2,4,8 --expect 4xf32=5,10,5,10",
        )
        .succeeds();
    }
    run(
        &module("", "ROOT r = u32[] replica-id()"),
        "--replicas 6 --expect 6xu32=0,1,2,3,4,5",
    )
    .succeeds();
}

#[test]
fn whole_arrays_are_split_and_joined() {
    let values = "3x4xf32=1,2,3,4,5,6,7,8,9,10,11,12";
    for (sharding, shard) in [
        ("{devices=[1,4]3,1,2,0}", [3, 1]),
        (
            "{devices=[1,2,2]<=[2,2]T(1,0) last_tile_dim_replicate}",
            [3, 2],
        ),
        ("{mesh['a'=2,'b'=2], [{}, {'b'}]}", [3, 2]),
        ("{devices=[2,2]<=[4]}", [2, 2]),
    ] {
        let entry = format!(
            "x = f32[3,4] parameter(0), sharding={sharding}\nROOT y = f32[3,4] abs(x), sharding={{devices=[2,2]1,0,3,2}}"
        );
        let report = run(
            &module("", &entry),
            &format!("--input {values} --expect {values} --json"),
        )
        .succeeds()
        .json();
        assert_eq!(
            (
                &report["partitions"],
                &report["parameters"][0]["shard_shape"]
            ),
            (&json!(4), &json!(shard))
        );
    }
}

#[test]
fn replicas_of_partitions_and_overrides() {
    let entry = "x = f32[2] parameter(0), sharding={devices=[2]1,0}\nROOT y = f32[2] add(x, x), sharding={devices=[2]0,1}";
    run(
        &module("", entry),
        "--replicas 3 --input 3x2xf32=1,2,3,4,5,6 --expect 3x2xf32=2,4,6,8,10,12",
    )
    .succeeds()
    .prints("3 replicas of 2 partitions");
    let alone = run(
        &module(", num_partitions=2", entry),
        "--partitions 1 --json",
    )
    .succeeds()
    .json();
    assert_eq!(alone["parameters"][0]["shard_shape"], json!([2]));
}

#[test]
fn a_partitioned_program_has_a_leading_partition_axis() {
    let entry = "x = u32[] parameter(0)\nid = u32[] partition-id()\nROOT r = u32[] add(x, id)";
    run(
        &module(", num_partitions=3", entry),
        "--input 3xu32=10,20,30 --expect 3xu32=10,21,32",
    )
    .succeeds()
    .says("partitioned already");
}

#[test]
fn a_dumped_shard_map_knows_its_axis_index() {
    let folder = scratch();
    let program = "import jax, numpy as np
jax.config.update('jax_num_cpu_devices', 4)
mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 2), ('x', 'y'))
def f(a): return a + jax.lax.axis_index('x')
jax.jit(jax.shard_map(f, mesh=mesh, in_specs=jax.P('x'), out_specs=jax.P('x')))(np.zeros(4, 'f'))";
    let mut dump = folder.command(&common::python(), &["-c", program]);
    common::finish(dump.env("XLA_FLAGS", "--xla_dump_to=dump"), b"").succeeds();
    folder
        .xlatool(&words("run dump --module f -i 1 --expect 1,1,2,2"))
        .succeeds();
}
