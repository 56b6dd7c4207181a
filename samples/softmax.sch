// Gives each row of softmax.tn to one workgroup, whose invocations share the three passes along it.
//
//     tine explain samples/softmax.tn n=4096 m=1000 --schedule samples/softmax.sch

// With the bounds checks proved, every loop becomes a fork.
clean-up(*);
forkify(softmax);

if feature("row_each") {
  // One invocation a row, which suits very short rows.
  unforkify(softmax#0#0, softmax#0#1, softmax#0#2);
} else {
  map-groups[128](softmax#0);
}

// The forks become kernels as they stand.
gpu(softmax);
