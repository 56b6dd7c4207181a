//! The samples' sizes and inputs, and the least work that each needs.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use tine::ir::Const;
use tine::plan::Signature;
use tine::{Argument, Array, Scalar};
use tine_testing::values::Random;

use crate::{Outcome, Speeds};

#[derive(Clone, Copy, ValueEnum)]
pub enum Size {
    Small,
    Large,
    Odd,
}

pub struct Sample {
    pub name: &'static str,
    /// The sizes for a picture of so many rows and columns.
    sizes: fn(u32, u32) -> Vec<(&'static str, u32)>,
    /// The rows and columns of the large picture.
    large: [u32; 2],
    /// How often the bytes of the arguments and results must move. It is more than once where a step needs all of
    /// the one before.
    passes: f64,
    /// The arithmetic on data for each pixel, as estimated from the source: a multiply-add is one operation, a
    /// division, root or exponential four, and constant filters are separated.
    operations: fn(&Case) -> f64,
}

const PICTURE: Sample =
    Sample { name: "", sizes: |n, m| vec![("n", n), ("m", m)], large: [4096, 4096], passes: 1.0, operations: |_| 1.0 };
const DRAWING: Sample = Sample { sizes: |rows, cols| vec![("rows", rows), ("cols", cols)], ..PICTURE };
const EDGES_OF_A_NODE: u32 = 4;

#[rustfmt::skip]
const SAMPLES: &[Sample] = &[
    Sample { name: "backprop", sizes: |n, h| vec![("n", n), ("h", h), ("k", 16)], passes: 1.25, operations: |_| 4.0, ..PICTURE },
    Sample { name: "bfs", sizes: |n, m| vec![("n", n * m / EDGES_OF_A_NODE), ("e", n * m)], ..PICTURE },
    Sample { name: "bilateral_grid", passes: 1.5, operations: |_| 35.0, ..PICTURE },
    Sample { name: "camera", operations: |_| 220.0, ..PICTURE },
    Sample { name: "edge_detection", passes: 1.5, operations: |_| 115.0, ..PICTURE },
    Sample { name: "equalize", large: [8192, 8192], passes: 1.5, ..PICTURE },
    // A cell stands for 16 pixels, and takes about 300 operations in each of 30 stages.
    Sample { name: "euler", sizes: |n, m| vec![("n", n * m / 16)], passes: 30.0, operations: |_| 560.0, ..PICTURE },
    Sample { name: "harris", operations: |_| 30.0, ..PICTURE },
    Sample { name: "heat", operations: |_| 32.0 * 5.0, ..PICTURE },
    Sample { name: "local_laplacian", passes: 1.5, operations: |_| 170.0, ..PICTURE },
    // A point takes about 66 rounds on average.
    Sample { name: "mandelbrot", operations: |_| 66.0 * 7.0, ..DRAWING },
    Sample { name: "matmul", sizes: |n, m| vec![("n", n), ("k", m), ("m", m)], operations: |case| case.cols.into(), ..PICTURE },
    Sample { name: "nl_means", operations: |_| 49.0 * 27.0, ..PICTURE },
    Sample { name: "scene", operations: |_| 4.0 * 250.0, ..DRAWING },
    Sample { name: "sobel_u8", large: [8192, 8192], operations: |_| 22.0, ..PICTURE },
    Sample { name: "softmax", large: [16384, 4096], operations: |_| 8.0, ..PICTURE },
    Sample { name: "srad", passes: 100.0, operations: |_| 100.0 * 42.0, ..PICTURE },
    Sample { name: "wavelet_denoise", operations: |_| 4.0 * 53.0, ..PICTURE },
];

/// One sample at one size.
pub struct Case {
    pub sample: &'static Sample,
    rows: u32,
    cols: u32,
}

pub fn select(filters: &[String], sizes: &[Size], shrink: u32) -> Outcome<Vec<Case>> {
    let mut paths = std::fs::read_dir("samples")?.map(|entry| Ok(entry?.path())).collect::<Outcome<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "tn"));
    paths.sort();
    let mut cases = Vec::new();
    for name in paths.iter().filter_map(|path| path.file_stem()?.to_str()) {
        if !filters.is_empty() && !filters.iter().any(|filter| name.contains(filter)) {
            continue;
        }
        let sample = SAMPLES.iter().find(|sample| sample.name == name);
        let sample = sample.ok_or(format!("`{name}` has no row in `{}`", file!()))?;
        for size in sizes {
            let [rows, cols] = match size {
                Size::Small => [1080, 1920].map(|side| side / shrink),
                Size::Large => sample.large.map(|side| side / shrink),
                Size::Odd => [2161, 3839].map(|side| (side / shrink) | 1),
            };
            cases.push(Case { sample, rows, cols });
        }
    }
    if cases.is_empty() { Err(format!("no sample's name holds any of {filters:?}").into()) } else { Ok(cases) }
}

/// The least work of a call.
pub struct Floor {
    pub bytes: f64,
    pub operations: f64,
}

impl Floor {
    /// The least microseconds, and what sets them.
    pub fn us(&self, speeds: Speeds) -> (f64, &'static str) {
        let (memory, arithmetic) = (self.bytes / speeds.bytes, self.operations / speeds.operations);
        if memory >= arithmetic { (memory, "bytes") } else { (arithmetic, "operations") }
    }
}

impl Case {
    pub fn path(&self) -> PathBuf {
        Path::new("samples").join(self.sample.name).with_extension("tn")
    }

    fn sizes(&self) -> Vec<(&'static str, u32)> {
        (self.sample.sizes)(self.rows, self.cols)
    }

    pub fn spell_sizes(&self) -> String {
        self.sizes().iter().map(|(name, size)| format!("{name}={size}")).collect::<Vec<_>>().join(" ")
    }

    /// The sizes, and the scalars that go with them.
    pub fn scalars(&self) -> Vec<(&'static str, Argument<'static>)> {
        let step = (self.sample.name == "mandelbrot").then(|| ("step", (2.5 / self.cols as f32).into()));
        self.sizes().into_iter().map(|(name, size)| (name, size.into())).chain(step).collect()
    }

    /// The scalars, and seeded arrays for the parameters that have no default.
    pub fn inputs(&self, signature: &Signature) -> Outcome<Vec<(String, Array)>> {
        let (scalars, mut random) = (self.scalars(), Random(1));
        let binding = signature.bind_partial(&scalars)?;
        let given = scalars.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_array()?)));
        let mut inputs: Vec<_> = given.collect();
        let params = signature.params.iter().zip(&binding.arguments);
        for (param, argument) in params.filter(|(param, _)| param.default.is_none()) {
            let (scalar, shape, count) = (argument.scalar(), argument.shape(), binding.sizes[0] as usize);
            let mut bytes = Vec::new();
            for place in 0..shape.iter().product() {
                let int = |value: usize| Const::int(scalar, value as i128);
                let value = match param.name.as_str() {
                    "first" => int(place * EDGES_OF_A_NODE as usize),
                    "targets" => int(random.below(count)),
                    // The cells of a mesh are numbered so that neighbours are near.
                    "neighbours" => int((place / 4 + random.below(1024)) % count),
                    _ if scalar.is_float() => Const::float(scalar, random.fraction()),
                    _ => Const::from_bits(scalar, random.bits()),
                };
                bytes.extend(&value.bits.to_le_bytes()[..scalar.bytes()]);
            }
            inputs.push((param.name.clone(), Array::from_bytes(scalar, shape.into(), bytes).expect("they fit")));
        }
        Ok(inputs)
    }

    pub fn floor(&self, signature: &Signature) -> Outcome<Floor> {
        let scalars = self.scalars();
        let binding = signature.bind_partial(&scalars)?;
        let bytes = |scalar: Scalar, shape: &[usize]| scalar.bytes() * shape.iter().product::<usize>();
        let arguments = binding.arguments.iter().map(|argument| bytes(argument.scalar(), argument.shape()));
        let results = signature.results.iter().zip(&binding.results).map(|(ty, shape)| bytes(ty.scalar, shape));
        Ok(Floor {
            bytes: self.sample.passes * arguments.chain(results).sum::<usize>() as f64,
            operations: (self.sample.operations)(self) * f64::from(self.rows * self.cols),
        })
    }
}
