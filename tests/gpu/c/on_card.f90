! Codes a frame and a rANS batch on a card, and holds both against the functions for the host.
program on_card
  use, intrinsic :: iso_c_binding
  use sz3_split
  implicit none
  interface
    integer(c_int) function cudaMalloc(memory, size) bind(c, name="cudaMalloc")
      import
      type(c_ptr), intent(out) :: memory
      integer(c_size_t), value :: size
    end function
    integer(c_int) function cudaMemcpy(to, from, size, kind) bind(c, name="cudaMemcpy")
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: size
      integer(c_int), value :: kind
    end function
  end interface
  integer(c_size_t), parameter :: count = 64 * 48 * 32, room = 5 * count
  real(c_float), target :: values(count), expected(count), decoded(count)
  integer(c_int8_t), target :: on_host(room), fetched(room), sound(2)
  integer(c_int64_t), target :: lengths(3) = [32, 48, 64], sizes(2)
  integer(c_int64_t) :: used
  type(c_ptr) :: field, output, frame, card_sizes, card_sound
  type(sz3_split_layout) :: layout
  type(sz3_split_options) :: options
  type(sz3_split_description) :: held
  type(sz3_split_gpu) :: gpu
  type(sz3_split_rans_item) :: items(2)
  integer :: i

  values = [(sin(i * 0.01) + cos(i * 0.0003), i = 1, count)]
  field = on_the_card(4 * count)
  output = on_the_card(4 * count)
  frame = on_the_card(room)
  call copy(field, c_loc(values), 4 * count)

  layout = sz3_split_layout(SZ3_SPLIT_FLOAT32, 3, c_loc(lengths))
  options = sz3_split_options(error_bound=1d-3)
  gpu%scratch_size = 16 * 2**20 + 64 * count
  gpu%scratch = on_the_card(gpu%scratch_size)
  used = checked(sz3_split_gpu_encode(gpu, frame, room, field, layout, options))
  call copy(c_loc(fetched), frame, used)
  if (used /= sz3_split_encode(on_host, room, values, layout, options)) error stop "size"
  if (any(fetched(:used) /= on_host(:used))) error stop "frame"
  if (checked(sz3_split_gpu_describe(gpu, held, frame, used)) /= 0) error stop "describe"
  if (any(held%shape(:held%axes) /= lengths)) error stop "shape"

  ! Without `gpu`, the call takes the default stream and the driver's memory.
  used = checked(sz3_split_gpu_decode(values=output, capacity=4 * count, frame=frame, size=used) &
                 + sz3_split_decode(expected, 4 * count, layout, on_host, used, 0_c_size_t))
  call copy(c_loc(decoded), output, 4 * count)
  if (used /= 8 * count .or. maxval(abs(decoded - expected)) > 0) error stop "decode"

  items(1) = sz3_split_rans_item(field, count, frame, room, SZ3_SPLIT_FLOAT32)
  items(2) = sz3_split_rans_item(output, 5001, on_the_card(room), room, SZ3_SPLIT_UINT8)
  gpu%scratch_size = checked(sz3_split_gpu_rans_scratch_size(items, 2_c_size_t))
  card_sizes = on_the_card(c_sizeof(sizes))
  card_sound = on_the_card(c_sizeof(sound))
  used = checked(sz3_split_gpu_rans_encode(gpu, items, 2_c_size_t, card_sizes))
  call copy(c_loc(sizes), card_sizes, c_sizeof(sizes))
  call copy(c_loc(fetched), frame, sizes(1))
  used = sz3_split_rans_encode(on_host, room, values, SZ3_SPLIT_FLOAT32, count)
  if (used /= sizes(1) .or. any(fetched(:used) /= on_host(:used))) error stop "stream"

  items(1)%values = on_the_card(4 * count)
  used = checked(sz3_split_gpu_rans_decode(gpu, items, 2_c_size_t, card_sizes, card_sound))
  call copy(c_loc(sound), card_sound, c_sizeof(sound))
  call copy(c_loc(decoded), items(1)%values, 4 * count)
  if (any(sound /= 1) .or. maxval(abs(decoded - values)) > 0) error stop "batch"
  print "(a)", "all agree"

contains

  type(c_ptr) function on_the_card(size) result(memory)
    integer(c_size_t), intent(in) :: size
    if (cudaMalloc(memory, size) /= 0) error stop "cudaMalloc"
  end function

  subroutine copy(to, from, size)
    type(c_ptr), intent(in) :: to, from
    integer(c_size_t), intent(in) :: size
    integer(c_int), parameter :: by_addresses = 4
    if (cudaMemcpy(to, from, size, by_addresses) /= 0) error stop "cudaMemcpy"
  end subroutine

  integer(c_int64_t) function checked(result)
    integer(c_int64_t), intent(in) :: result
    if (result < 0) error stop sz3_split_error_details()
    checked = result
  end function
end program
