//! A vector as a row of four bits for each dimension.

const SCALE_BYTES: usize = size_of::<f32>();
const MIDDLE: f32 = 7.5;

pub(super) fn size(dimensions: usize) -> usize {
    SCALE_BYTES + dimensions.div_ceil(2)
}

/// The vector with a length of 1, or all zeros if it has none.
pub(super) fn unit(vector: &[f32]) -> Vec<f32> {
    let length = vector.iter().map(|it| f64::from(*it).powi(2)).sum::<f64>().sqrt();
    vector
        .iter()
        .map(|it| if length > 0.0 { (f64::from(*it) / length) as f32 } else { 0.0 })
        .collect()
}

pub(super) fn encode(vector: &[f32]) -> Vec<u8> {
    let step = vector.iter().fold(f32::MIN_POSITIVE, |most, it| most.max(it.abs())) / MIDDLE;
    let codes =
        Vec::from_iter(vector.iter().map(|it| ((it / step + MIDDLE).round() as u8).min(15)));
    // With this scale the row is as long as the vector, in the vector's own direction.
    let along: f32 =
        vector.iter().zip(&codes).map(|(it, code)| it * (f32::from(*code) - MIDDLE)).sum();
    let scale = if along > 0.0 { dot(vector, vector) / along } else { 0.0 };
    let pairs = codes.chunks(2).map(|pair| pair[0] | pair.get(1).unwrap_or(&0) << 4);
    scale.to_le_bytes().into_iter().chain(pairs).collect()
}

/// Fills a vector of the row's dimensions.
pub(super) fn decode(row: &[u8], vector: &mut [f32]) {
    let Some((scale, pairs)) = row.split_first_chunk() else { return };
    let scale = Some(f32::from_le_bytes(*scale)).filter(|it| it.abs() <= 1.0).unwrap_or(0.0);
    let value = |code: u8| (f32::from(code) - MIDDLE) * scale;
    let (twos, odd) = vector.as_chunks_mut();
    twos.iter_mut().zip(pairs).for_each(|(two, pair)| *two = [value(pair & 15), value(pair >> 4)]);
    odd.iter_mut().zip(pairs.last()).for_each(|(last, pair)| *last = value(pair & 15));
}

pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    // The compiler may not reorder one sum of floats, but it can work on eight at once.
    let ((a_eights, a_rest), (b_eights, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_eights.iter().zip(b_eights) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_layout_is_fixed() {
        let row = encode(&[3.75, -3.75, 0.25]);
        assert_eq!((&row[..4], &row[4..]), (&0.5_f32.to_le_bytes()[..], &[0x0f, 0x08][..]));
    }

    proptest! {
        #[test]
        fn a_row_points_where_its_vector_does(vector in prop::collection::vec(0.1..1e30_f32, 1..400)) {
            let (vector, mut back) = (unit(&vector), vec![0.0; vector.len()]);
            decode(&encode(&vector), &mut back);
            prop_assert!((dot(&vector, &back) - 1.0).abs() < 1e-3 && dot(&vector, &unit(&back)) > 0.98);
        }
    }
}
