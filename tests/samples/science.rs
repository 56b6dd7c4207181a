//! The samples that simulate, learn and search.

use std::array::from_fn;
use std::collections::VecDeque;

use tine::{Array, Device};

use crate::common::{Outcome, Random};
use crate::grid::{COLS, Grid, ROWS};
use crate::{agrees, floats};

fn uniform(random: &mut Random, count: usize, from: f64, to: f64) -> Vec<f64> {
    (0..count).map(|_| from + (to - from) * random.fraction()).collect()
}

pub fn srad(device: &Device) -> Outcome {
    let step = |image: Grid, _| {
        let mean = |grid: &Grid| grid.0.iter().sum::<f64>() / (ROWS * COLS) as f64;
        let level = mean(&image);
        let q0 = mean(&image.map(|x| (x / level - 1.0).powi(2)));
        let conduction = Grid::new(|y, x| {
            let around = [(-1, 0), (1, 0), (0, -1), (0, 1)].map(|(dy, dx)| image.at(y + dy, x + dx));
            let (own, local) = (image.at(y, x), around.iter().sum::<f64>() / 4.0);
            let q =
                (around.iter().map(|it| (it - own).powi(2)).sum::<f64>() / 2.0 - (local - own).powi(2)) / local.powi(2);
            (q0 * (1.0 + q0) / (q + q0 * q0)).min(1.0)
        });
        let down = Grid::new(|y, x| conduction.at(y, x) * (image.at(y - 1, x) - image.at(y, x)));
        let right = Grid::new(|y, x| conduction.at(y, x) * (image.at(y, x - 1) - image.at(y, x)));
        let outflow = |y, x| down.get(y + 1, x).unwrap_or(0.0) + right.get(y, x + 1).unwrap_or(0.0);
        Grid::new(|y, x| image.at(y, x) + 0.125 * (down.at(y, x) + right.at(y, x) - outflow(y, x)))
    };
    let input = Grid::picture(30);
    let wanted = (0..7).fold(input.map(f64::exp), step).map(f64::ln);
    let input = floats(&input.0, &[ROWS, COLS]);
    agrees("srad", device, &[("input", (&input).into()), ("steps", 7.into())], &wanted.0, 5e-5, 0)
}

pub fn backprop(device: &Device) -> Outcome {
    let (n, h, k) = (1500, 17, 3);
    let mut random = Random(31);
    let [input, target] = [n, k].map(|count| uniform(&mut random, count, 0.0, 1.0));
    let [w1, last1] = [0.1, 0.01].map(|most| uniform(&mut random, (n + 1) * h, -most, most));
    let [w2, last2] = [1.0, 0.01].map(|most| uniform(&mut random, (h + 1) * k, -most, most));

    let forward = |units: &[f64], weights: &[f64], width: usize| -> Vec<f64> {
        let net =
            |j: usize| weights[j] + units.iter().zip(weights.chunks(width).skip(1)).map(|(x, w)| x * w[j]).sum::<f64>();
        (0..width).map(|j| 0.5 + 0.5 * (0.5 * net(j)).tanh()).collect()
    };
    let hidden = forward(&input, &w1, h);
    let d2: Vec<f64> = forward(&hidden, &w2, k).iter().zip(&target).map(|(o, t)| (o - o * o) * (t - o)).collect();
    let blame = |row: &[f64]| row.iter().zip(&d2).map(|(w, d)| w * d).sum::<f64>();
    let d1: Vec<f64> = hidden.iter().zip(w2.chunks(k).skip(1)).map(|(x, row)| (x - x * x) * blame(row)).collect();
    let changes = |units: &[f64], deltas: &[f64], last: &[f64]| -> Vec<f64> {
        let slopes = [1.0].iter().chain(units).flat_map(|x| deltas.iter().map(move |d| x * d));
        slopes.zip(last).map(|(slope, last)| 0.3 * (slope + last)).collect()
    };
    let (c1, c2) = (changes(&input, &d1, &last1), changes(&hidden, &d2, &last2));
    let moved = w1.iter().chain(&w2).zip(c1.iter().chain(&c2)).map(|(weight, change)| weight + change).collect();
    let errors = [d2, d1].map(|deltas| deltas.iter().map(|d| d.abs()).sum()).to_vec();

    let arrays = [
        ("input", floats(&input, &[n])),
        ("target", floats(&target, &[k])),
        ("w1", floats(&w1, &[n + 1, h])),
        ("w2", floats(&w2, &[h + 1, k])),
        ("last1", floats(&last1, &[n + 1, h])),
        ("last2", floats(&last2, &[h + 1, k])),
    ];
    let given = arrays.each_ref().map(|(name, array)| (*name, array.into()));
    agrees("backprop", device, &given, &[moved, c1, c2, errors].concat(), 5e-6, 0)
}

pub fn bfs(device: &Device) -> Outcome {
    let (nodes, source) = (3001, 17);
    let mut random = Random(32);
    let degrees: Vec<u64> = (0..nodes).map(|node| if node == source { 40 } else { random.bits() % 4 }).collect();
    let edges: Vec<Vec<usize>> =
        degrees.iter().map(|&degree| (0..degree).map(|_| random.bits() as usize % nodes).collect()).collect();

    let mut wanted = vec![-1.0; nodes];
    let mut queue = VecDeque::from([(source, 0.0)]);
    while let Some((node, distance)) = queue.pop_front() {
        if wanted[node] < 0.0 {
            wanted[node] = distance;
            queue.extend(edges[node].iter().map(|&next| (next, distance + 1.0)));
        }
    }

    let first: Vec<i32> = (0..=nodes).map(|node| degrees[..node].iter().sum::<u64>() as i32).collect();
    let targets: Vec<i32> = edges.concat().into_iter().map(|node| node as i32).collect();
    let [first, targets] = [first, targets].map(|values| Array::from_slice(&values, &[values.len()]).unwrap());
    let given = [("first", (&first).into()), ("targets", (&targets).into()), ("source", (source as i32).into())];
    agrees("bfs", device, &given, &wanted, 0.0, 0)
}

/// Density, three of momentum, and energy.
type Gas = [f64; 5];

fn pressure(gas: &Gas) -> f64 {
    0.4 * (gas[4] - gas[1..4].iter().map(|p| p * p).sum::<f64>() / (2.0 * gas[0]))
}

fn wave_speed(gas: &Gas) -> f64 {
    gas[1].hypot(gas[2]).hypot(gas[3]) / gas[0] + (1.4 * pressure(gas) / gas[0]).sqrt()
}

/// The flux of each quantity along one axis.
fn flux(gas: &Gas, axis: usize) -> Gas {
    let speed = gas[1 + axis] / gas[0];
    let mut flux = gas.map(|quantity| quantity * speed);
    flux[1 + axis] += pressure(gas);
    flux[4] += pressure(gas) * speed;
    flux
}

pub fn euler(device: &Device) -> Outcome {
    let n = 701;
    let mut random = Random(33);
    let volumes = uniform(&mut random, n, 0.5, 2.0);
    let normals = uniform(&mut random, 12 * n, -0.1, 0.1);
    let neighbours: Vec<i32> = (0..4 * n)
        .map(|_| random.bits() as usize % (n + n / 4))
        .map(|at| if at < n { at as i32 } else { -1 - at as i32 % 2 })
        .collect();

    let far: Gas = [1.4, 1.68, 0.0, 0.0, 3.508];
    let inflow = |cells: &[Gas], face: usize, q: usize| -> f64 {
        let (own, normal) = (&cells[face / 4], &normals[3 * face..][..3]);
        let across = |other: &Gas| (0..3).map(|axis| normal[axis] * (flux(own, axis)[q] + flux(other, axis)[q])).sum();
        match neighbours[face] {
            -1 if q == 0 || q == 4 => 0.0,
            -1 => 2.0 * pressure(own) * normal[q - 1],
            -2 => across(&far),
            behind => {
                let (other, size) = (&cells[behind as usize], normal[0].hypot(normal[1]).hypot(normal[2]));
                0.2 * size * (wave_speed(own) + wave_speed(other)) * (other[q] - own[q]) + across(other)
            }
        }
    };
    let step = |old: Vec<Gas>, _| {
        [4.0, 3.0, 2.0].iter().fold(old.clone(), |cells, divisor| {
            let time = |i: usize| 0.5 / (volumes[i].sqrt() * wave_speed(&old[i]) * divisor);
            let gain = |i: usize, q| (4 * i..4 * i + 4).map(|face| inflow(&cells, face, q)).sum::<f64>();
            (0..n).map(|i| from_fn(|q| old[i][q] + time(i) * gain(i, q))).collect()
        })
    };
    let cells = (0..3).fold(vec![far; n], step);
    let wanted =
        [0..1, 1..4, 4..5].map(|part| cells.iter().flat_map(|gas| gas[part.clone()].to_vec()).collect::<Vec<_>>());

    let (volumes, normals) = (floats(&volumes, &[n]), floats(&normals, &[n, 4, 3]));
    let neighbours = Array::from_slice(&neighbours, &[n, 4]).unwrap();
    let given = [
        ("volumes", (&volumes).into()),
        ("neighbours", (&neighbours).into()),
        ("normals", (&normals).into()),
        ("steps", 3.into()),
    ];
    agrees("euler", device, &given, &wanted.concat(), 2e-5, 0)
}
