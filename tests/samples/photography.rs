//! The samples that develop and filter photographs.

use std::array::from_fn;
use std::collections::BTreeMap;

use tine::Device;

use crate::common::{Outcome, Random};
use crate::grid::{COLS, Grid, ROWS, interleave, window};
use crate::{agrees, bytes, floats};

pub fn camera(device: &Device) -> Outcome {
    const POINTS: usize = 21;
    let mut random = Random(20);
    let mut table = |rows: usize, from: f64, to: f64| -> Vec<f64> {
        (0..3 * rows).map(|_| from + (to - from) * random.fraction()).collect()
    };
    let (matrix, affine) = (table(3, -0.3, 0.9), table(4, 0.0, 0.4));
    let (points, weights) = (table(POINTS, 0.0, 1.0), table(POINTS, -0.05, 0.05));
    let curve: Vec<f64> = (0..768).map(|at| ((at / 3 * (at % 3 + 1) % 256) as f64 + 0.5) / 255.0).collect();
    let raw = Grid::picture(21).map(|x| (255.0 * x).floor());

    let reflect = |at: i32, length: usize| if at == length as i32 { at - 2 } else { at.abs() };
    let colour = |y: i32, x: i32| [[1, 0], [2, 1]][y as usize % 2][x as usize % 2];
    let planes: [Grid; 3] = from_fn(|c| {
        let full = Grid::new(|y, x| {
            let near = window(3).map(|(_, _, dy, dx)| (reflect(y + dy, ROWS), reflect(x + dx, COLS)));
            let alike: Vec<f64> = near.filter(|&(y, x)| colour(y, x) == c).map(|(y, x)| raw.at(y, x)).collect();
            (if colour(y, x) == c { raw.at(y, x) } else { alike.iter().sum::<f64>() / alike.len() as f64 }) / 255.0
        });
        Grid::new(|y, x| {
            let mut near: Vec<f64> = window(3).filter_map(|(_, _, dy, dx)| full.get(y + dy, x + dx)).collect();
            near.sort_by(f64::total_cmp);
            if near.len() == 9 { near[4] } else { full.at(y, x) }
        })
    });
    let develop = |c: usize, at: usize| {
        let rgb: [f64; 3] = from_fn(|c| (0..3).map(|i| planes[i].0[at] * matrix[3 * i + c]).sum::<f64>().max(0.0));
        let distance = |point: &[f64]| (rgb[0] - point[0]).hypot(rgb[1] - point[1]).hypot(rgb[2] - point[2]);
        let bend: f64 = points.chunks(3).zip(weights.chunks(3)).map(|(point, w)| distance(point) * w[c]).sum();
        let mapped = bend + affine[c] + (0..3).map(|i| affine[3 + 3 * i + c] * rgb[i]).sum::<f64>();
        (255.0 * curve[3 * usize::from((255.0 * mapped) as u8) + c]).floor()
    };
    let wanted: Vec<f64> = (0..3 * ROWS * COLS).map(|at| develop(at / (ROWS * COLS), at % (ROWS * COLS))).collect();

    let raw = bytes(&raw.0, &[ROWS, COLS]);
    let tables = [("matrix", matrix), ("affine", affine), ("points", points), ("weights", weights), ("curve", curve)]
        .map(|(name, values)| (name, floats(&values, &[values.len() / 3, 3])));
    let given: Vec<_> =
        tables.iter().map(|(name, table)| (*name, table.into())).chain([("raw", (&raw).into())]).collect();
    agrees("camera", device, &given, &wanted, 0.0, 5)
}

pub fn bilateral_grid(device: &Device) -> Outcome {
    let input = Grid::picture(22);
    let mut cells: BTreeMap<[i32; 3], Vec<f64>> = BTreeMap::new();
    for (at, &value) in input.0.iter().enumerate() {
        let place = [10.0 * value, (at / COLS) as f64 / 8.0, (at % COLS) as f64 / 8.0];
        cells.entry(place.map(|axis| axis.round() as i32)).or_default().push(value);
    }
    // Blurring and then blending is one filter.
    let reach = |away: f64| -> f64 {
        (-2..=2).zip([1.0, 4.0, 6.0, 4.0, 1.0]).map(|(i, tap)| tap * (1.0 - (away - f64::from(i)).abs()).max(0.0)).sum()
    };
    let wanted = Grid::new(|y, x| {
        let place = [10.0 * input.at(y, x), f64::from(y) / 8.0, f64::from(x) / 8.0];
        let (total, count) = cells.iter().fold((0.0, 0.0), |(total, count), (cell, values)| {
            let weight: f64 = (0..3).map(|axis| reach(place[axis] - f64::from(cell[axis]))).product();
            (total + weight * values.iter().sum::<f64>(), count + weight * values.len() as f64)
        });
        total / count
    });
    agrees("bilateral_grid", device, &[("input", (&floats(&input.0, &[ROWS, COLS])).into())], &wanted.0, 1e-5, 0)
}

/// A level of a pyramid, by rows.
type Level = Vec<Vec<f64>>;

/// Each new element is a weighted sum of old ones. `taps` gives their places and weights along one axis.
fn resample(old: &Level, (rows, cols): (usize, usize), taps: impl Fn(usize) -> Vec<(isize, f64)>) -> Level {
    let inside = |at: isize, length: usize| at.clamp(0, length as isize - 1) as usize;
    let along = |row: &[f64], x| taps(x).iter().map(|&(at, tap)| tap * row[inside(at, row.len())]).sum::<f64>();
    let element = |y, x| taps(y).iter().map(|&(at, tap)| tap * along(&old[inside(at, old.len())], x)).sum();
    (0..rows).map(|y| (0..cols).map(|x| element(y, x)).collect()).collect()
}

fn pyramid(base: &Grid) -> Vec<Level> {
    let taps = |at: usize| (2 * at as isize - 1..).zip([0.125, 0.375, 0.375, 0.125]).collect();
    let halve = |old: &Level| Some(resample(old, (old.len().div_ceil(2), old[0].len().div_ceil(2)), taps));
    std::iter::successors(Some(base.0.chunks(COLS).map(<[f64]>::to_vec).collect()), halve).take(8).collect()
}

fn enlarge(coarse: &Level, like: &Level) -> Level {
    let taps = |at: usize| vec![(at as isize / 2, 0.75), (at as isize / 2 + [-1, 1][at % 2], 0.25)];
    resample(coarse, (like.len(), like[0].len()), taps)
}

pub fn local_laplacian(device: &Device) -> Outcome {
    let (alpha, beta) = (1.5, 0.5);
    let rgb = [23, 24, 25].map(Grid::picture);
    let grey = Grid::new(|y, x| 0.299 * rgb[0].at(y, x) + 0.587 * rgb[1].at(y, x) + 0.114 * rgb[2].at(y, x));
    let remapped: [_; 8] = from_fn(|k| {
        let gain = |away: f64| beta + alpha * (-24.5 * away * away).exp();
        pyramid(&grey.map(|x| x - k as f64 / 7.0).map(|away| k as f64 / 7.0 + away * gain(away)))
    });
    let mut result = vec![vec![0.0]];
    for (j, guide) in pyramid(&grey).iter().enumerate().rev() {
        result = enlarge(&result, guide);
        for (k, levels) in remapped.iter().enumerate() {
            let coarse = levels.get(j + 1).map(|coarse| enlarge(coarse, guide));
            for (y, x) in (0..guide.len()).flat_map(|y| (0..guide[0].len()).map(move |x| (y, x))) {
                let share = (1.0 - (7.0 * guide[y][x] - k as f64).abs()).max(0.0);
                result[y][x] += share * (levels[j][y][x] - coarse.as_ref().map_or(0.0, |coarse| coarse[y][x]));
            }
        }
    }
    let gain = Grid(result.concat()).zip(&grey, |new, old| (new + 0.01) / (old + 0.01));
    let wanted = interleave(rgb.each_ref().map(|channel| channel.zip(&gain, |x, gain| (x * gain).clamp(0.0, 1.0))));
    let input = floats(&interleave(rgb), &[ROWS, COLS, 3]);
    let given = [("input", (&input).into()), ("alpha", (alpha as f32).into()), ("beta", (beta as f32).into())];
    agrees("local_laplacian", device, &given, &wanted, 2e-5, 0)
}

pub fn nl_means(device: &Device) -> Outcome {
    let rgb = [26, 27, 28].map(Grid::picture);
    let weigh = |(_, _, dy, dx): (usize, usize, i32, i32)| {
        let apart = Grid::new(|y, x| rgb.iter().map(|c| (c.at(y, x) - c.at(y + dy, x + dx)).powi(2)).sum());
        (dy, dx, apart.filter(7, |_, _| 1.0 / 49.0).map(|mean| (-mean / 0.12f64.powi(2)).exp()))
    };
    let shifts: Vec<_> = window(5).map(weigh).collect();
    let weighted =
        |c: &Grid| Grid::new(|y, x| shifts.iter().map(|(dy, dx, w)| w.at(y, x) * c.at(y + dy, x + dx)).sum());
    let weights = weighted(&Grid::new(|_, _| 1.0));
    let wanted = interleave(rgb.each_ref().map(|c| weighted(c).zip(&weights, |total, weight| total / weight)));
    let input = floats(&interleave(rgb), &[ROWS, COLS, 3]);
    agrees("nl_means", device, &[("input", (&input).into()), ("search", 2.into())], &wanted, 1e-5, 0)
}
