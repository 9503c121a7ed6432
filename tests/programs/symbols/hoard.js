// Leaks buffers from a function that is called often enough to be compiled.
const kept = [];

function hoard(size) { // line: hoard
  kept.push(Buffer.allocUnsafeSlow(size));
}

for (let i = 0; i < 4000; i++) hoard(5008);
console.log(process.pid);
process.reallyExit(0);
