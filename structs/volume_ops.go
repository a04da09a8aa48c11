package structs

func (v *Volume) mustBeReady() error {
	if phase := v.Phase(); phase != VolumeReady {
		return Errorf(ErrConflict, "volume %q is %s", v.Spec.ID, phase)
	}
	return nil
}
