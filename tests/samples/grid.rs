//! Pictures of one small size, for the versions in plain Rust.

use crate::common::Random;

pub const ROWS: usize = 37;
pub const COLS: usize = 53;
const SOBEL: [[f64; 3]; 3] = [[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]];

/// `ROWS` by `COLS` values.
#[derive(Clone)]
pub struct Grid(pub Vec<f64>);

impl Grid {
    pub fn new(mut value: impl FnMut(i32, i32) -> f64) -> Grid {
        Grid((0..ROWS * COLS).map(|at| value((at / COLS) as i32, (at % COLS) as i32)).collect())
    }

    /// Slopes, hard edges and noise, between 0 and 1.
    pub fn picture(seed: u64) -> Grid {
        let mut random = Random(seed);
        Grid::new(|y, x| {
            let wave = (0.2 * f64::from(x) + (0.3 * f64::from(y)).cos()).sin();
            f64::from((0.4 + 0.15 * wave + 0.25 * f64::from(wave > 0.3) + 0.1 * random.fraction()) as f32)
        })
    }

    pub fn get(&self, y: i32, x: i32) -> Option<f64> {
        ((0..ROWS as i32).contains(&y) && (0..COLS as i32).contains(&x)).then(|| self.at(y, x))
    }

    /// Repeats the border.
    pub fn at(&self, y: i32, x: i32) -> f64 {
        self.0[y.clamp(0, ROWS as i32 - 1) as usize * COLS + x.clamp(0, COLS as i32 - 1) as usize]
    }

    pub fn map(&self, f: impl Fn(f64) -> f64) -> Grid {
        Grid::new(|y, x| f(self.at(y, x)))
    }

    pub fn zip(&self, other: &Grid, f: impl Fn(f64, f64) -> f64) -> Grid {
        Grid::new(|y, x| f(self.at(y, x), other.at(y, x)))
    }

    pub fn filter(&self, size: usize, weight: impl Fn(usize, usize) -> f64) -> Grid {
        Grid::new(|y, x| window(size).map(|(i, j, dy, dx)| weight(i, j) * self.at(y + dy, x + dx)).sum())
    }

    pub fn slopes(&self) -> (Grid, Grid) {
        (self.filter(3, |i, j| SOBEL[i][j]), self.filter(3, |i, j| SOBEL[j][i]))
    }

    /// The greatest or least of 3 by 3 neighbours and of `start`.
    pub fn extreme(&self, start: f64, pick: fn(f64, f64) -> f64) -> Grid {
        Grid::new(|y, x| window(3).filter_map(|(_, _, dy, dx)| self.get(y + dy, x + dx)).fold(start, pick))
    }
}

/// The places in a square window, and their offsets from its middle.
pub fn window(size: usize) -> impl Iterator<Item = (usize, usize, i32, i32)> {
    let offset = move |place: usize| place as i32 - size as i32 / 2;
    (0..size).flat_map(move |i| (0..size).map(move |j| (i, j, offset(i), offset(j))))
}

/// The channels of each pixel in turn.
pub fn interleave<const N: usize>(channels: [Grid; N]) -> Vec<f64> {
    (0..N * ROWS * COLS).map(|at| channels[at % N].0[at / N]).collect()
}
