-- wrk sends the bodies in a file in turn, each time with new ids.
local bodies, sent, run = {}, 0, ""

function init(args)
  for line in io.lines(args[1]) do bodies[#bodies + 1] = line end
  run = args[2]
end

function request()
  sent = sent + 1
  local body = bodies[sent % #bodies + 1]:gsub("@", run .. "-" .. sent .. "-")
  return wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
end

function done(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "p50_ms": %f, "p99_ms": %f, "errors": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout))
end
