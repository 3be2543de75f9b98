// Looks names up with Go's own resolver; prints what resolve.c prints.
package main

import (
	"fmt"
	"net"
	"os"
	"time"
)

func main() {
	for _, name := range os.Args[1:] {
		start, outcome := time.Now(), "found"
		if _, err := net.LookupHost(name); err != nil {
			outcome = "failed"
		}
		fmt.Printf("%s %.1f\n", outcome, time.Since(start).Seconds()*1e3)
	}
}
