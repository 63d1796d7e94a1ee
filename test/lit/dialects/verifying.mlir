// RUN: passloom-opt %s --load-pass-plugin=%S/Inputs/toy.py --split-input-file --verify-diagnostics

func.func @fine(%a: i32, %b: i8, %flag: i1) -> tensor<2x!toy.residue<7>> {
  %0 = "toy.sum"(%b, %b, %b) {bias = 2} : (i8, i8, i8) -> i8
  %1 = "toy.clamp"(%a) {range = #toy.range<0, 9>} : (i32) -> i32
  "toy.pick"(%flag, %a, %a) {mode = "last", operandSegmentSizes = array<i32: 1, 2>} : (i1, i32, i32) -> ()
  %2 = tensor.empty() : tensor<2x!toy.residue<7>>
  return %2 : tensor<2x!toy.residue<7>>
}

// -----
func.func @bound(%a: f32) {
  // expected-error @below {{'toy.sum' op operand 'first' must be IntegerType, but is f32}}
  %0 = "toy.sum"(%a) : (f32) -> f32
  return
}

// -----
func.func @variable(%a: i8) {
  // expected-error @below {{'toy.sum' op result 'total' must be i8, but is i16}}
  %0 = "toy.sum"(%a) : (i8) -> i16
  return
}

// -----
func.func @count() {
  // expected-error @below {{'toy.sum' op has 0 operand(s), but takes (first, rest...)}}
  %0 = "toy.sum"() : () -> i16
  return
}

// -----
func.func @optional_attribute(%a: i8) {
  // expected-error @below {{'toy.sum' op attribute 'bias' must be IntegerAttr, but is "2"}}
  %0 = "toy.sum"(%a) {bias = "2"} : (i8) -> i8
  return
}

// -----
func.func @missing_attribute(%a: i32) {
  // expected-error @below {{'toy.clamp' op lacks its attribute 'range', as in {range = ...}}}
  %0 = "toy.clamp"(%a) : (i32) -> i32
  return
}

// -----
func.func @sizes(%a: i32) {
  // expected-error @below {{needs {operandSegmentSizes = array<i32: ...>}, to count flag, choices}}
  "toy.pick"(%a) {mode = "last"} : (i32) -> ()
  return
}

// -----
func.func @mixed(%a: i32, %b: f32) {
  // expected-error @below {{operand 'choices' mixes i32, f32, but IRDL gives a list one type}}
  "toy.pick"(%a, %b) {mode = "last", operandSegmentSizes = array<i32: 0, 2>} : (i32, f32) -> ()
  return
}

// -----
func.func @choice() {
  // expected-error @below {{attribute 'mode' must be "first" | "last", but is "middle"}}
  "toy.pick"() {mode = "middle", operandSegmentSizes = array<i32: 0, 0>} : () -> ()
  return
}

// -----
// expected-error @below {{'!toy.residue<1 : i64>' needs a modulus above 1}}
func.func private @inside_a_signature(tensor<2x!toy.residue<1>>)

// -----
// expected-error @below {{parameter 'modulus' must be IntegerAttr, but is f32}}
func.func private @parameter(!toy.residue<f32>)

// -----
func.func @attribute(%a: i32) {
  // expected-error @below {{is refused by its `verify` method}}
  %0 = "toy.clamp"(%a) {range = #toy.range<9, 0>} : (i32) -> i32
  return
}

// -----
func.func @method(%a: i32) {
  // expected-error @below {{'toy.repeat' op cannot repeat a negative number of times}}
  %0 = "toy.repeat"(%a) ({
  ^body(%x: i32):
    gpu.yield %x : i32
  }, {}) {times = -1} : (i32) -> i32
  return
}

// -----
func.func @empty_region(%a: i32) {
  // expected-error @below {{'toy.repeat' op region 'body' is empty}}
  %0 = "toy.repeat"(%a) ({}, {}) {times = 1} : (i32) -> i32
  return
}

// -----
func.func @terminator(%a: i32) {
  // expected-error @below {{IRDL cannot define: use 'gpu.yield'}}
  %0 = "toy.repeat"(%a) ({
  ^body(%x: i32):
    %1 = "toy.sum"(%x) : (i32) -> i32
  }, {}) {times = 1} : (i32) -> i32
  return
}

// -----
func.func @custom_syntax(%a: i32) {
  // expected-error @below {{'toy.sum' has only the generic syntax}}
  %0 = toy.sum %a : i32
  return
}

// -----
func.func @misspelt(%a: i32) {
  // expected-error @below {{unregistered operation 'toy.summ' found in dialect}}
  %0 = "toy.summ"(%a) : (i32) -> i32
  return
}
