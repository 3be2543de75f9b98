# Jobs that share ccache's directory. Set the host and the path, and give each job a --group.
#
# What this leaves open:
#  - The counters, their locks and tmp are ignored, since every compilation uses them. Jobs can leave
#    notes there, and one that guesses a temporary name can change another's output.
#  - The last part of a name is not checked, so a note can be a file's name beside the results.
#  - ccache lists a directory when it cleans up, and so takes all the names in it. Where groups share
#    a cache, set max_size to 0 and run `ccache --evict-older-than` from a job of its own.
#  - A manifest is shared by all who compile one source file, whatever headers they have.
#  - An object that another job compiled is used all the same. The taint narrows only this job.
version: 1
network:
  allow: [registry.example.com]
volumes:
  - path: /var/cache/ccache
    name: ccache
    foreign: taint
    trust: [release]
    ignore: ["?/stats*", "?/?/stats*", "?/CACHEDIR.TAG", lock, tmp]
    expect: ["[0-9a-f]/[0-9a-f]/*", "[0-9a-f]/stats*", "[0-9a-f]/CACHEDIR.TAG", lock, tmp]
