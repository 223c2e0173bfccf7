//! Finds where a word or a bracket ends, many bytes at a time.
//!
//! Most tokens fit one block, so there is no loop whose end the processor has to guess.

use wide::u8x32;

const BLOCK: usize = 32;

const WORD_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
        byte += 1;
    }
    table
};

#[inline]
pub(super) fn is_word_byte(byte: u8) -> bool {
    WORD_BYTES[usize::from(byte)]
}

/// How many word bytes `bytes` starts with.
#[inline]
pub(super) fn word_length(bytes: &[u8]) -> usize {
    let others = |block: u8x32| {
        let within = |block: u8x32, first: u8, last: u8| {
            (block - u8x32::splat(first)).simd_le(u8x32::splat(last - first))
        };
        let letters = within(block | u8x32::splat(b'a' - b'A'), b'a', b'z');
        !(letters
            | within(block, b'0', b'9')
            | within(block, b'-', b'.')
            | block.simd_eq(u8x32::splat(b'_')))
    };
    first(bytes, others, |byte| !is_word_byte(byte)).unwrap_or(bytes.len())
}

/// For a byte that is likely near, where calling `memchr` would cost more than the search.
#[inline]
pub(super) fn position(bytes: &[u8], wanted: u8) -> Option<usize> {
    first(
        bytes,
        |block| block.simd_eq(u8x32::splat(wanted)),
        |byte| byte == wanted,
    )
}

/// `in_block` and `alone` mark the same bytes.
#[inline]
fn first(
    bytes: &[u8],
    in_block: impl Fn(u8x32) -> u8x32,
    alone: impl Fn(u8) -> bool,
) -> Option<usize> {
    match bytes
        .first_chunk()
        .map_or(0, |block| in_block(u8x32::from_array(*block)).to_bitmask())
    {
        0 => first_far(bytes, in_block, alone),
        marks => Some(marks.trailing_zeros() as usize),
    }
}

#[cold]
fn first_far(
    bytes: &[u8],
    in_block: impl Fn(u8x32) -> u8x32,
    alone: impl Fn(u8) -> bool,
) -> Option<usize> {
    let mut rest = bytes;
    while let Some((block, after)) = rest.split_first_chunk::<BLOCK>() {
        match in_block(u8x32::from_array(*block)).to_bitmask() {
            0 => rest = after,
            marks => return Some(bytes.len() - rest.len() + marks.trailing_zeros() as usize),
        }
    }
    Some(bytes.len() - rest.len() + rest.iter().position(|&byte| alone(byte))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_and_single_bytes_agree_on_every_byte_at_every_place() {
        for (byte, place) in
            (0..=u8::MAX).flat_map(|byte| (0..2 * BLOCK + 5).map(move |place| (byte, place)))
        {
            let mut bytes = [b'x'; 2 * BLOCK + 5];
            bytes[place] = byte;
            assert_eq!(
                word_length(&bytes),
                if is_word_byte(byte) {
                    bytes.len()
                } else {
                    place
                }
            );
            assert_eq!(position(&bytes, b']'), (byte == b']').then_some(place));
        }
    }
}
