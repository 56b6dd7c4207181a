//! Compares each sample with a version in plain Rust, on the interpreter and on Vulkan.

mod common;

use libtest_mimic::Trial;
use tine::{Argument, Array, Device, Program};

use self::common::{Outcome, Random};

const ROWS: usize = 37;
const COLS: usize = 53;
const SOBEL: [[f64; 3]; 3] = [[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]];

fn main() -> std::process::ExitCode {
    let trials =
        trials![edge_detection, equalize, harris, heat, mandelbrot, matmul, sobel_u8, softmax, wavelet_denoise];
    let both = |(name, test): (&str, fn(&Device) -> Outcome)| {
        [Trial::test(name, move || test(&Device::Interpreter)).with_kind("plain"), common::vulkan_trial(name, test)]
    };
    common::run_trials(trials.into_iter().flat_map(both).collect())
}

/// `ROWS` by `COLS` values.
#[derive(Clone)]
struct Grid(Vec<f64>);

impl Grid {
    fn new(mut value: impl FnMut(i32, i32) -> f64) -> Grid {
        Grid((0..ROWS * COLS).map(|at| value((at / COLS) as i32, (at % COLS) as i32)).collect())
    }

    /// Slopes, hard edges and noise, between 0 and 1.
    fn picture(seed: u64) -> Grid {
        let mut random = Random(seed);
        Grid::new(|y, x| {
            let wave = (0.2 * f64::from(x) + (0.3 * f64::from(y)).cos()).sin();
            f64::from((0.4 + 0.15 * wave + 0.25 * f64::from(wave > 0.3) + 0.1 * random.fraction()) as f32)
        })
    }

    fn get(&self, y: i32, x: i32) -> Option<f64> {
        ((0..ROWS as i32).contains(&y) && (0..COLS as i32).contains(&x)).then(|| self.at(y, x))
    }

    /// Repeats the border.
    fn at(&self, y: i32, x: i32) -> f64 {
        self.0[y.clamp(0, ROWS as i32 - 1) as usize * COLS + x.clamp(0, COLS as i32 - 1) as usize]
    }

    fn map(&self, f: impl Fn(f64) -> f64) -> Grid {
        Grid::new(|y, x| f(self.at(y, x)))
    }

    fn zip(&self, other: &Grid, f: impl Fn(f64, f64) -> f64) -> Grid {
        Grid::new(|y, x| f(self.at(y, x), other.at(y, x)))
    }

    fn filter(&self, size: usize, weight: impl Fn(usize, usize) -> f64) -> Grid {
        Grid::new(|y, x| window(size).map(|(i, j, dy, dx)| weight(i, j) * self.at(y + dy, x + dx)).sum())
    }

    fn slopes(&self) -> (Grid, Grid) {
        (self.filter(3, |i, j| SOBEL[i][j]), self.filter(3, |i, j| SOBEL[j][i]))
    }

    /// The greatest or least of 3 by 3 neighbours and of `start`.
    fn extreme(&self, start: f64, pick: fn(f64, f64) -> f64) -> Grid {
        Grid::new(|y, x| window(3).filter_map(|(_, _, dy, dx)| self.get(y + dy, x + dx)).fold(start, pick))
    }
}

/// The places in a square window, and their offsets from its middle.
fn window(size: usize) -> impl Iterator<Item = (usize, usize, i32, i32)> {
    let offset = move |place: usize| place as i32 - size as i32 / 2;
    (0..size).flat_map(move |i| (0..size).map(move |j| (i, j, offset(i), offset(j))))
}

fn floats(values: &[f64], shape: &[usize]) -> Array {
    Array::from_slice(&values.iter().map(|&x| x as f32).collect::<Vec<_>>(), shape).unwrap()
}

fn bytes(values: &[f64], shape: &[usize]) -> Array {
    Array::from_slice(&values.iter().map(|&x| x as u8).collect::<Vec<_>>(), shape).unwrap()
}

/// Runs a sample. At most `most_wrong` elements of its result may be further than `within` from those wanted.
fn agrees(
    name: &str,
    device: &Device,
    given: &[(&str, Argument)],
    wanted: &[f64],
    within: f64,
    most_wrong: usize,
) -> Outcome {
    let result = Program::load(format!("samples/{name}.tn"))?.call(device, given)?.remove(0);
    let got: Vec<f64> = tine::values::convert(result, tine::Scalar::F64)?.to_vec().unwrap();
    let is_right = |(got, wanted): &(&f64, &f64)| (*got - *wanted).abs() <= within;
    let wrong: Vec<_> = got.iter().zip(wanted).filter(|pair| !is_right(pair)).collect();
    assert_eq!(got.len(), wanted.len());
    assert!(wanted.iter().filter(|&&x| (x - wanted[0]).abs() > within).count() > most_wrong, "the test shows nothing");
    assert!(wrong.len() <= most_wrong, "{} are wrong, such as {:?}", wrong.len(), wrong[0]);
    Ok(())
}

fn edge_detection(device: &Device) -> Outcome {
    let input = Grid::picture(1);
    let bell = |i: usize| (-0.5 * (i as f64 - 3.0).powi(2)).exp();
    let smoothed = input.filter(7, |i, j| bell(i) * bell(j) / (0..7).map(bell).sum::<f64>().powi(2));
    let around = smoothed.extreme(0.0, f64::max).zip(&smoothed.extreme(1.0, f64::min), |a, b| a + b);
    let signs = around.zip(&smoothed, |around, own| f64::from(around > 2.0 * own));
    let crossings = signs.extreme(0.0, f64::max).zip(&signs.extreme(1.0, f64::min), |a, b| a - b);
    let (gx, gy) = smoothed.slopes();
    let gradient = gx.zip(&gy, f64::hypot);
    let least = 0.1 * gradient.0.iter().copied().fold(0.0, f64::max);
    let edges = crossings.zip(&gradient, |crossing, slope| f64::from(crossing > 0.0 && slope > least));
    agrees("edge_detection", device, &[("input", (&floats(&input.0, &[ROWS, COLS])).into())], &edges.0, 0.0, 2)
}

fn equalize(device: &Device) -> Outcome {
    let input = Grid::picture(2).map(|x| (255.0 * x).floor());
    let wanted = input.map(|own| (input.0.iter().filter(|&&x| x <= own).count() * 255 / (ROWS * COLS)) as f64);
    agrees("equalize", device, &[("input", (&bytes(&input.0, &[ROWS, COLS])).into())], &wanted.0, 0.0, 0)
}

fn harris(device: &Device) -> Outcome {
    let [r, g, b] = [3, 4, 5].map(Grid::picture);
    let (ix, iy) = Grid::new(|y, x| (0.299 * r.at(y, x) + 0.587 * g.at(y, x) + 0.114 * b.at(y, x)) / 12.0).slopes();
    let [xx, yy, xy] = [(&ix, &ix), (&iy, &iy), (&ix, &iy)].map(|(a, b)| a.zip(b, |a, b| a * b).filter(3, |_, _| 1.0));
    let wanted = xx.zip(&yy, |xx, yy| xx * yy - 0.04 * (xx + yy).powi(2)).zip(&xy, |rest, xy| rest - xy * xy);
    let input = floats(&[r.0, g.0, b.0].concat(), &[3, ROWS, COLS]);
    agrees("harris", device, &[("input", (&input).into())], &wanted.0, 1e-8, 0)
}

fn heat(device: &Device) -> Outcome {
    let input = Grid::picture(6);
    let weights = [[0.0, 0.2, 0.0], [0.2, 0.2, 0.2], [0.0, 0.2, 0.0]];
    let wanted = (0..13).fold(input.clone(), |t, _| t.filter(3, |i, j| weights[i][j]));
    let input = floats(&input.0, &[ROWS, COLS]);
    agrees("heat", device, &[("input", (&input).into()), ("steps", 13.into())], &wanted.0, 1e-5, 0)
}

fn mandelbrot(device: &Device) -> Outcome {
    let wanted = Grid::new(|row, col| {
        let c = (-2.0 + f64::from(col) / 16.0, -1.25 + f64::from(row) / 16.0);
        let orbit = std::iter::successors(Some(c), |(x, y)| Some((x * x - y * y + c.0, 2.0 * x * y + c.1)));
        orbit.take(256).take_while(|(x, y)| x * x + y * y <= 4.0).count() as f64
    });
    let given = [("rows", (ROWS as u32).into()), ("cols", (COLS as u32).into()), ("step", 0.0625f32.into())];
    agrees("mandelbrot", device, &given, &wanted.0, 0.0, 10)
}

fn matmul(device: &Device) -> Outcome {
    let (a, b) = (Grid::picture(7).0, Grid::picture(8).0);
    let element = |at: usize| (0..COLS).map(|p| a[at / ROWS * COLS + p] * b[p * ROWS + at % ROWS]).sum();
    let wanted: Vec<f64> = (0..ROWS * ROWS).map(element).collect();
    let (a, b) = (floats(&a, &[ROWS, COLS]), floats(&b, &[COLS, ROWS]));
    agrees("matmul", device, &[("a", (&a).into()), ("b", (&b).into())], &wanted, 1e-4, 0)
}

fn sobel_u8(device: &Device) -> Outcome {
    let input = Grid::picture(9).map(|x| (255.0 * x).floor());
    let binomial = [1.0, 4.0, 6.0, 4.0, 1.0];
    let (gx, gy) = input.filter(5, |i, j| binomial[i] * binomial[j] / 256.0).map(f64::round).slopes();
    let wanted = gx.zip(&gy, |gx, gy| match gx.abs() + gy.abs() {
        ..20.0 => 0.0,
        90.0.. => 255.0,
        magnitude => magnitude,
    });
    agrees("sobel_u8", device, &[("input", (&bytes(&input.0, &[ROWS, COLS])).into())], &wanted.0, 0.0, 0)
}

fn softmax(device: &Device) -> Outcome {
    // Their exponentials would overflow an `f32`.
    let input = Grid::picture(10).map(|x| 256.0 * x);
    let wanted = Grid::new(|y, x| input.at(y, x).exp() / (0..COLS as i32).map(|x| input.at(y, x).exp()).sum::<f64>());
    agrees("softmax", device, &[("input", (&floats(&input.0, &[ROWS, COLS])).into())], &wanted.0, 2e-5, 0)
}

fn wavelet_denoise(device: &Device) -> Outcome {
    let denoise = |channel: Grid| {
        let (mut smooth, mut detail) = (channel, Grid::new(|_, _| 0.0));
        for (level, noise) in [0.8002, 0.2735, 0.1202, 0.0585, 0.0291].into_iter().enumerate() {
            let hat = |g: &Grid, dy: i32, dx: i32| {
                Grid::new(|y, x| 0.5 * g.at(y, x) + 0.25 * (g.at(y - dy, x - dx) + g.at(y + dy, x + dx)))
            };
            let low = hat(&hat(&smooth, 0, 1 << level), 1 << level, 0);
            let high = smooth.zip(&low, |smooth, low| smooth - low);
            detail = detail.zip(&high, |detail, high| detail + high - high.clamp(-12.0 * noise, 12.0 * noise));
            smooth = low;
        }
        smooth.zip(&detail, |smooth, detail| (smooth + detail).round().clamp(0.0, 255.0))
    };
    let interleave = |grids: [Grid; 4]| (0..4 * ROWS * COLS).map(|at| grids[at % 4].0[at / 4]).collect::<Vec<_>>();
    let channels = [11, 12, 13, 14].map(|seed| Grid::picture(seed).map(|x| (255.0 * x).floor()));
    let input = bytes(&interleave(channels.clone()), &[ROWS, COLS, 4]);
    agrees("wavelet_denoise", device, &[("input", (&input).into())], &interleave(channels.map(denoise)), 0.0, 10)
}
