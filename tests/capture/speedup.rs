//! From a script to the same script made faster, through `lint`, `speedup` and `apply`.

use crate::*;

const SEARCH: &str = "import jax, jax.numpy as jnp, numpy as np
@jax.jit
def nearest(scores):
    return jnp.argsort(scores)[:, :4]
scores = np.round(np.random.default_rng(0).standard_normal((64, 8192), np.float32))
print(nearest(scores).sum(), nearest(-scores).sum())
";

#[test]
fn a_captured_script_gets_its_rewritten_program() {
    for release in [USUAL, "0.4.30"] {
        let project = Project::new(release);
        project.folder.write("s.py", SEARCH);
        let alone = project.xlatool("capture -o c -- PYTHON s.py").succeeds();
        project.xlatool("lint c").exits(1).prints("s.py:4: top-k");
        let search = project.xlatool("speedup c -o fast --no-flags");
        search
            .succeeds()
            .prints("top-k")
            .prints("xlatool apply fast");
        let applied = project.xlatool("apply fast -- PYTHON s.py");
        assert_eq!(
            applied.succeeds().says("replaced nearest (").stdout,
            alone.stdout
        );
    }
}

#[test]
fn no_rewrite_is_kept_that_a_script_could_tell_from_its_own_program() {
    // Differences of large numbers are exact, and the same after a product with `w` they are not.
    let cancelling =
        "x, w = 1e5 + r.random((1024, 1024), np.float32), r.random((1024, 4), np.float32)
d = np.eye(1024, k=1, dtype=np.float32)[:-1] - np.eye(1024, dtype=np.float32)[:-1]";
    let cases = [
        (
            format!("{cancelling}\njax.jit(lambda d, x, w: ((d @ x) @ w).at[0].set(-1e12))(d, x, w)"),
            "more than the original's rounding",
        ),
        (
            format!("{cancelling}\njax.jit(lambda d, x, w: (d @ x) @ w)(d, x, 0 * w)"),
            "in place of the arguments that are all zero",
        ),
        (
            "jax.config.update('jax_num_cpu_devices', 2)
rows = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), 'd'), jax.P('d'))
jax.jit(lambda x: jax.numpy.argsort(x)[:, :4])(jax.device_put(r.random((64, 8192), np.float32), rows))"
                .to_owned(),
            "is sharded",
        ),
    ];
    for (script, objection) in cases {
        let project = Project::new(USUAL);
        project.folder.write(
            "s.py",
            format!("import jax, numpy as np\nr = np.random.default_rng(0)\n{script}"),
        );
        project.xlatool("capture -o c -- PYTHON s.py").succeeds();
        let search = project.xlatool("speedup c -o fast --no-flags --ignore tile");
        search.succeeds().says(objection).prints("no change");
    }
}

#[test]
fn a_function_of_jax_that_the_script_jits_is_no_eager_op() {
    for release in [USUAL, "0.4.30"] {
        let project = Project::new(release);
        let script = "import jax, jax.numpy as jnp, numpy as np
x = np.ones((2, 3), np.float32)
jax.jit(jax.nn.log_sigmoid)(x), jax.jit(jax.vmap(jnp.argsort))(x), jax.jit(jnp.ones_like)(x), jnp.sort(x), jnp.add(x, x)";
        project.folder.write("s.py", script);
        project.xlatool("capture -o c -- PYTHON s.py").succeeds();
        let functions = project.functions("c");
        let own = functions.iter().filter(|each| each["eager"] == false);
        let mut own = Vec::from_iter(own.filter_map(|each| each["name"].as_str()));
        own.sort();
        assert_eq!(own, ["argsort", "log_sigmoid", "ones_like"]);
    }
}
