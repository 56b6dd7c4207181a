//! Compares each sample with a version in plain Rust, on the interpreter and on Vulkan.

#[path = "../common/mod.rs"]
mod common;
mod grid;
mod photography;
mod science;

use libtest_mimic::Trial;
use tine::{Argument, Array, Device, Program};

use self::common::Outcome;
use self::grid::{COLS, Grid, ROWS, interleave};
use self::photography::{bilateral_grid, camera, local_laplacian, nl_means};
use self::science::{backprop, bfs, euler, srad};

fn main() -> std::process::ExitCode {
    let trials = trials![
        backprop,
        bfs,
        bilateral_grid,
        camera,
        edge_detection,
        equalize,
        euler,
        harris,
        heat,
        local_laplacian,
        mandelbrot,
        matmul,
        nl_means,
        sobel_u8,
        softmax,
        srad,
        wavelet_denoise
    ];
    let both = |(name, test): (&str, fn(&Device) -> Outcome)| {
        [Trial::test(name, move || test(&Device::Interpreter)).with_kind("plain"), common::vulkan_trial(name, test)]
    };
    common::run_trials(trials.into_iter().flat_map(both).collect())
}

fn floats(values: &[f64], shape: &[usize]) -> Array {
    Array::from_slice(&values.iter().map(|&x| x as f32).collect::<Vec<_>>(), shape).unwrap()
}

fn bytes(values: &[f64], shape: &[usize]) -> Array {
    Array::from_slice(&values.iter().map(|&x| x as u8).collect::<Vec<_>>(), shape).unwrap()
}

/// Runs a sample. At most `most_wrong` elements of its results, end to end, may be further than `within` from those wanted.
fn agrees(
    name: &str,
    device: &Device,
    given: &[(&str, Argument)],
    wanted: &[f64],
    within: f64,
    most_wrong: usize,
) -> Outcome {
    let mut got: Vec<f64> = Vec::new();
    for result in Program::load(format!("samples/{name}.tn"))?.call(device, given)? {
        got.extend(tine::values::convert(result, tine::Scalar::F64)?.to_vec::<f64>().unwrap());
    }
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
    let channels = [11, 12, 13, 14].map(|seed| Grid::picture(seed).map(|x| (255.0 * x).floor()));
    let input = bytes(&interleave(channels.clone()), &[ROWS, COLS, 4]);
    agrees("wavelet_denoise", device, &[("input", (&input).into())], &interleave(channels.map(denoise)), 0.0, 10)
}
