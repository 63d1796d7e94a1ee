// expected-error @+1 {{never said}}
func.func private @fine()

// -----

func.func @unannounced() {
  return %missing : i32
}

// -----

func.func @wrong_severity() {
  // expected-remark @+1 {{undeclared}}
  return %missing : i32
}
