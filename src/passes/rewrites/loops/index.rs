//! Recognizes an index that goes through the rows of an array, one in each step.

use super::state::Loop;
use crate::hlo::{Counter, Direction, InstrId, Opcode};
use crate::passes::pattern::Node;

impl Loop {
    /// Whether an index counts the steps down, if it takes each row exactly once.
    pub fn is_reversed(&self, index: InstrId) -> Option<bool> {
        let last = i128::from(self.counter?.trips) - 1;
        match self.ends(Node::new(&self.body, index), 0)? {
            [0, end] if end == last => Some(false),
            [start, 0] if start == last => Some(true),
            _ => None,
        }
    }

    /// The values in the first and in the last step of a scalar that is linear in the counter.
    fn ends(&self, node: Node, depth: usize) -> Option<[i128; 2]> {
        let Counter {
            slot, start, trips, ..
        } = self.counter?;
        let of = |at: usize| self.ends(node.operand(at), depth + 1);
        let ends = match node.opcode {
            _ if depth > 8 || !node.shape.is_scalar() => return None,
            _ if node.id == self.slots[slot?].current => [start, start + i128::from(trips) - 1],
            Opcode::Constant => [node.literal()?.integer(0)?; 2],
            Opcode::Convert => of(0)?,
            Opcode::Add | Opcode::Subtract => {
                let (left, right, sign) = (
                    of(0)?,
                    of(1)?,
                    if node.opcode == Opcode::Add { 1 } else { -1 },
                );
                [0, 1].map(|end| left[end] + sign * right[end])
            }
            // JAX wraps a negative index around.
            Opcode::Select => {
                let test = node
                    .operand(0)
                    .of(Opcode::Compare)
                    .filter(|test| test.direction() == Some(Direction::Lt))?;
                let [left, right] = [0, 1].map(|at| self.ends(test.operand(at), depth + 1));
                let (left, right) = (left?, right?);
                return (left[0] >= right[0] && left[1] >= right[1]).then(|| of(2))?;
            }
            _ => return None,
        };
        let (least, greatest) = node.shape.element_type().integer_range()?;
        ends.iter()
            .all(|end| (least..=greatest).contains(end))
            .then_some(ends)
    }
}
