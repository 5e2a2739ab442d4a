-- Arguments: a file of bodies (one a line), the mark that a serial number replaces,
-- text that every answer must hold, and how many answers to stop at.
local requests, serial, expected, limit = {}, 0, nil, nil
answered, wrong, example = 0, 0, ""

function init(args)
  local mark = args[2]
  expected, limit = args[3], tonumber(args[4])
  serial = os.time() % 100000 * 10000000
  for body in io.lines(args[1]) do
    local pieces = {}
    for piece in (wrk.format("POST", nil, nil, body) .. mark):gmatch("(.-)" .. mark) do
      pieces[#pieces + 1] = piece
    end
    requests[#requests + 1] = pieces
  end
end

function request()
  serial = serial + 1
  return table.concat(requests[serial % #requests + 1], string.format("%012.0f", serial))
end

function response(status, _, body)
  if status >= 300 or not body:find(expected, 1, true) then
    wrong, example = wrong + 1, status .. " " .. body:sub(1, 300):gsub("\n", " ")
  end
  answered = answered + 1
  if answered == limit then wrk.thread:stop() end
end

local worker
function setup(thread) worker = thread end

function done(summary, latency)
  local errors = summary.errors
  local failed = worker:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests, summary.duration, latency:percentile(99), failed, worker:get("example"))
end
