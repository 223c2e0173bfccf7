//! Typed ids, and the ordering that instructions and computations share.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub(super) u32);

        impl $name {
            /// Its place in a side table that is `id_limit()` long.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> usize {
                id.index()
            }
        }
    )*};
}

ids! {
    /// Meaningful only in the computation that issued it. Never reused.
    InstrId;
    /// Meaningful only in the module that issued it. Never reused.
    CompId;
}

/// All that `roots` reach, each after its inputs and otherwise in the roots' order. A cycle is cut
/// where it closes.
pub(super) fn post_order<Id: Copy + Into<usize>, Inputs: Iterator<Item = Id>>(
    id_limit: usize,
    roots: impl IntoIterator<Item = Id>,
    inputs: impl Fn(Id) -> Inputs,
) -> Vec<Id> {
    let mut seen = vec![false; id_limit];
    let mut is_new = |id: Id| !std::mem::replace(&mut seen[id.into()], true);
    let roots = roots.into_iter();
    let mut order = Vec::with_capacity(roots.size_hint().0);
    let mut path = Vec::new();
    for root in roots {
        if is_new(root) {
            path.push((root, inputs(root)));
        }
        while let Some((id, pending)) = path.last_mut() {
            if let Some(next) = pending.find(|&input| is_new(input)) {
                path.push((next, inputs(next)));
            } else {
                order.push(*id);
                path.pop();
            }
        }
    }
    order
}
