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
