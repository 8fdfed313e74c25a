package main

func styleRows() []row { return nil }
